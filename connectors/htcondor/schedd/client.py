"""The only use of the `htcondor` package's client, as a program of its own.

In the caller's process, a broken HTCondor config would end it, and a slow schedd would hold
every thread. It is told the schedd's address, and never asks a collector.
"""

import json
import sys


def main(task: str, *arguments: str) -> None:
    import classad2
    import htcondor2

    if task == "config":
        values = {name: htcondor2.param.get(name) for name in arguments}
        print(json.dumps({name: None if it is None else str(it) for name, it in values.items()}))
        return
    address, version, *attributes = arguments
    schedd = htcondor2.Schedd(classad2.ClassAd({"MyAddress": address, "CondorVersion": version}))
    for ad in schedd.query(projection=attributes):
        ad.pop("ServerTime", None)  # so that an unchanged job gives an equal line
        print(ad.formatJson().replace("\n", ""))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:
        sys.exit(str(error) or type(error).__name__)

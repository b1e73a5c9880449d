"""Pieces of an HTCondor text log, for tests that need events at times of their own."""

SUBMIT = "Job submitted from host: <192.0.2.1:9618?alias=ap1.example.org&sock=schedd>"
EXECUTE = (
    "Job executing on host: <192.0.2.2:9618?alias=node1.example.org&sock=startd>\n"
    "\tSlotName: slot1_1@node1.example.org\n\tCpus = 2\n\tGPUs = 0\n\tMemory = 1024"
)
TERMINATE = (
    "Job terminated.\n\t(1) Normal termination (return value 0)\n"
    "\t\tUsr 0 00:01:00, Sys 0 00:00:05  -  Run Remote Usage"
)


def event(number, cluster, stamp, body):
    return f"{number:03} ({cluster:03}.000.000) {stamp} {body}\n...\n"


def header(created_at, stamp):
    return (
        f"008 (-01.-01.-01) {stamp} Global JobLog: ctime={created_at} id=0.1.{created_at}"
        " sequence=1 size=0 events=0 offset=0 event_off=0 max_rotation=1 creator_name=<>\n...\n"
    )

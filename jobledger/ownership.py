"""Root works in a data folder as the folder's owner, so that it leaves no file that the service
cannot use, and runs nothing with root's rights that the service could have put there."""

import os
from pathlib import Path

from jobledger.schemas.errors import LedgerError


def become_owner(folder: Path) -> None:
    """For the rest of the process's life. Open the files that only root may use first."""
    status = folder.stat()
    if os.geteuid() != 0 or status.st_uid == 0:
        return
    import pwd

    try:
        owner = pwd.getpwuid(status.st_uid)
        os.initgroups(owner.pw_name, owner.pw_gid)
    except KeyError:  # a container's user, which this host does not know
        os.setgroups([])
    os.setgid(status.st_gid)
    os.setuid(status.st_uid)
    for code in (os.__file__, __file__):
        if not os.access(code, os.R_OK):
            raise LedgerError(
                f"root works in {folder} as its owner, who cannot read {code}: install jobledger"
                " and Python where that user can, or give a data folder of root's own"
            )

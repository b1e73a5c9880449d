"""python -m tests.live [htcondor] [slurm]: the checks on a real pool and a real cluster."""

import subprocess
import sys
from pathlib import Path

names = sys.argv[1:] or ["htcondor", "slurm"]
failed = [
    name
    for name in names
    if subprocess.run(
        [sys.executable, "-m", f"tests.live.check_{name}"], cwd=Path(__file__).parents[2]
    ).returncode
]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)

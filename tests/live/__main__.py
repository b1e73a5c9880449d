"""python -m tests.live [--quick] [htcondor] [slurm]: the checks on a real pool and cluster."""

import subprocess
import sys
from pathlib import Path

OPTIONS = {"htcondor": ["--quick"] if "--quick" in sys.argv else [], "slurm": []}

failed = [
    name
    for name in [name for name in OPTIONS if name in sys.argv] or OPTIONS
    if subprocess.run(
        [sys.executable, "-m", f"tests.live.check_{name}", *OPTIONS[name]],
        cwd=Path(__file__).parents[2],
    ).returncode
]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)

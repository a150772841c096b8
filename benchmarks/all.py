"""Run every benchmark, each in a process of its own. Exits with 1 if a target is missed."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__)

if __name__ == "__main__":
    scripts = [path for path in sorted(HERE.parent.glob("[!_]*.py")) if path != HERE]
    sys.exit(any([subprocess.call([sys.executable, script]) for script in scripts]))  # noqa: C419

"""Building and calling an installed Harnest, with nothing of the checkout in reach."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
# Installs skip compiling, so each module that is used has to be compiled once, by its first user.
UNSET = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "HARNEST_")


def environment(**more):
    return {key: value for key, value in os.environ.items() if not key.startswith(UNSET)} | more


def call(*command, cwd=None, status=0, typed="", **variables):
    done = subprocess.run(
        command, cwd=cwd, env=environment(**variables), input=typed, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def wheel_of(project, folder):
    """`build` makes the sdist, and then the wheel from that."""
    options = "--no-isolation", "--skip-dependency-check", "--outdir", folder
    call(sys.executable, "-m", "build", *options, project)
    (wheel,) = folder.glob("*.whl")
    return wheel

"""Makes `format_1/adk_unfinished.db.xz`. It was run on commit 7567da2, with google-adk 2.17.1:

    PYTHONPATH=tests python tests/released/make_adk_unfinished.py

The file has a resumable app's sessions, each with an invocation that has not finished.
"""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress

from make_format_1 import compress
from released_adk_graphs import confirming, inside_a_workflow, shipping
from released_hosts import FOLDER, AdkSession

from harnest import NodeError

FILE = FOLDER / "adk_unfinished.db"


async def fail():
    raise ConnectionError("down")


async def die():
    await asyncio.sleep(1)
    os.kill(os.getpid(), signal.SIGKILL)


def main():
    for name in ("failed", "undone"):
        AdkSession(shipping([]), FILE, name, is_resumable=True).say("first")
        with suppress(NodeError):
            AdkSession(shipping([], fail), FILE, name, is_resumable=True).say("second")
    AdkSession(shipping([]), FILE, "undone", is_resumable=True).say("third")
    subprocess.run([sys.executable, __file__, "killed"], check=False)
    AdkSession(confirming([]), FILE, "own", is_resumable=True).say("first")
    AdkSession(inside_a_workflow([]), FILE, "inside", is_resumable=True).say("first")
    compress(FILE)


if __name__ == "__main__":
    if sys.argv[1:]:
        AdkSession(shipping([]), FILE, "killed", is_resumable=True).say("first")
        AdkSession(shipping([], die), FILE, "killed", is_resumable=True).say("second")
    elif FILE.with_suffix(".db.xz").exists():
        sys.exit(f"{FILE}.xz exists, and must stay as it is.")
    else:
        main()

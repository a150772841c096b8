"""The examples with several agents, with each call noted in a file.

As a program, it drives both on some backends until they are half done, and then waits to be killed.
"""

import asyncio
import json
import sys
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

from harnest import Attachment, Runner
from harnest._tooling.targets import load_target
from harnest.agent import Agent
from harnest.worker import Worker

EXAMPLES = Path(__file__).parents[2] / "examples"
PHOTO = Attachment.from_path(EXAMPLES / "help_desk/mug.png")
TOPICS = "Compare wind, solar and tidal power"
COMPLAINT = "The mug of order A-1001 came broken"
EDIT = {"edit": {"amount": 9}}

STALLS = {'researcher read ["Solar at noon"]', "returns heard Refunded $9 for order A-1001."}
"""One researcher is within a tool, and the desk has paid but not yet said so."""


def watched(name, folder, stalls=()):
    """The example's graph. Each call adds a line to the file in `folder` named after its run."""

    async def note(line, context):
        with Path(folder, context.run_id).open("a") as file:
            print(line, file=file)
        if line in stalls:
            await asyncio.Event().wait()

    def agent(name, *arguments, **options):
        async def before_model(request, context):
            heard = request.messages[-1].text.splitlines()[-1]
            await note(f"{request.agent} heard {heard}", context)

        async def after_tool(call, result, context):
            await note(f"{name} {call.name} {json.dumps([*call.arguments.values()])}", context)

        # The front desk's hooks hold for its subagents.
        hooks = {"before_model": before_model, "after_tool": after_tool}
        return Agent(
            name, *arguments, **options, **{} if name in ("returns", "shipping") else hooks
        )

    for module in [each for each in sys.modules if name in each]:
        del sys.modules[module]
    with patch("harnest.agent.Agent", agent):
        return load_target(str(EXAMPLES / name)).graph


@contextmanager
def serving(graph, backend, folder, address):
    """A `Runner` with a store in `folder`, and on Temporal a worker for it."""
    store = f"sqlite:///{folder}/{backend}.db"
    if backend != "temporal":
        yield Runner(graph, backend, store)
        return
    options = {"address": address, "task_queue": graph.name, "lost_after": 3, "patience": 90}
    runner = Runner(graph, backend, store, **options)
    with Worker(runner, grace=0).in_background():
        yield runner


def research(runner, run_id):
    return runner.run(TOPICS, run_id=run_id)


def complain(runner, run_id):
    paused = runner.run(COMPLAINT, attachments=[PHOTO], run_id=run_id, session_id=run_id)
    return runner.resume(run_id, {paused.pauses[0].id: EDIT})


SCENES = {"research_team": research, "help_desk": complain}

if __name__ == "__main__":
    folder, address, *backends = sys.argv[1:]
    with ExitStack() as stack:
        for name, play in SCENES.items():
            graph = watched(name, folder, STALLS)
            for backend in backends:
                runner = stack.enter_context(serving(graph, backend, folder, address))
                threading.Thread(target=partial(play, runner, f"{name}-{backend}")).start()
        threading.Event().wait()

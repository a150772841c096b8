"""`harnest run`."""

from harnest._cli.arguments import read_input, read_state
from harnest._cli.documents import result_document, shown
from harnest._cli.exits import Code, command, leave, show_error
from harnest._cli.options import (
    DEFAULT_BACKEND,
    Backend,
    Input,
    Json,
    Quiet,
    State,
    TargetArgument,
    Text,
)
from harnest._cli.progress import follow
from harnest._runner import Runner
from harnest._targets import load_target


def run(
    target: TargetArgument,
    given: Input = None,
    text: Text = None,
    state: State = None,
    backend: Backend = DEFAULT_BACKEND,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Run a graph, and print its messages and its output."""
    with command(as_json) as screen:
        value, first_state = read_input(given, text), read_state(state)
        loaded = load_target(target)
        runner = Runner(loaded.graph, backend, **loaded.options)
        result = follow(screen, runner.stream(value, state=first_state), quiet)
        document = result_document(result)
        if as_json:
            screen.emit(document)
        elif result.status == "completed":
            screen.say(shown(document["output"]))
        if result.error:
            show_error(screen, result.error)
        leave({"completed": Code.COMPLETED, "paused": Code.PAUSED}.get(result.status, Code.FAILED))

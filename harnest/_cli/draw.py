"""`harnest draw`."""

from typing import Annotated

from typer import Option

from harnest._cli.exits import command
from harnest._cli.options import TargetArgument
from harnest._tooling.targets import load_target


def draw(
    target: TargetArgument,
    lowered: Annotated[
        bool, Option("--lowered", help="For a document, show the helper nodes that run it too.")
    ] = False,
) -> None:
    """Print a graph as a Mermaid flowchart."""
    with command() as screen:
        screen.reserve_stdout()
        loaded = load_target(target)
        graph = loaded.outline() if loaded.outline and not lowered else loaded.graph
        screen.say(graph.to_mermaid().rstrip())

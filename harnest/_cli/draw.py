"""`harnest draw`."""

from harnest._cli.exits import command
from harnest._cli.options import TargetArgument
from harnest._targets import load_target


def draw(target: TargetArgument) -> None:
    """Print a graph as a Mermaid flowchart."""
    with command() as screen:
        screen.reserve_stdout()
        screen.say(load_target(target).graph.to_mermaid().rstrip())

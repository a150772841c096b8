"""`harnest schema`."""

from harnest._cli.exits import command


def schema() -> None:
    """Print the JSON Schema of graph documents, for an editor."""
    from harnest.document import json_schema

    with command() as screen:
        screen.emit(json_schema())

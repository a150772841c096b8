"""`harnest studio`."""

from typing import Annotated

from typer import Argument, Option

from harnest._cli import options
from harnest._cli.exits import command
from harnest._cli.storing import open_runs

DEFAULT_PORT = 8642


def studio(
    place: Annotated[
        str, Argument(metavar="[FOLDER or TARGET]", help="A folder to serve, or a graph to open.")
    ] = ".",
    port: Annotated[
        int, Option("--port", "-p", metavar="N", min=0, max=65535, help="0 for any free port.")
    ] = DEFAULT_PORT,
    store: options.Store = options.DEFAULT_STORE,
) -> None:
    """Draw graphs and watch their runs, in a local web app."""
    with command() as screen:
        from harnest.studio import Studio

        server = Studio(place, open_runs(store).store, port=port)
        screen.note(f"Serving {server.folder}. Open this URL, and press Ctrl-C here to stop.")
        screen.say(server.url)
        server.serve()

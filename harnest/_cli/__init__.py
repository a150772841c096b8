"""The `harnest` command. Each command or group is a module, and is named once, here.

Every command is imported for any of them to run, so each imports what is slow when it is called.
"""

from collections.abc import Sequence
from typing import Annotated

import typer

from harnest._cli import (
    backends,
    chat,
    check,
    compare,
    conformance,
    draw,
    init,
    run,
    runs,
    schema,
    studio,
    worker,
)

_KEEP_STRAY_WORDS = {"allow_extra_args": True}
"""So that `read_input` can say what to write instead."""

app = typer.Typer(
    help="Run, check, draw and compare agent graphs, on any backend.",
    epilog="Exit codes: 0 completed, 1 failed or differing, 2 bad usage or input, 3 paused, "
    "130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(init.init)
app.command(context_settings=_KEEP_STRAY_WORDS)(run.run)
app.command()(chat.chat)
app.command()(check.check)
app.command()(draw.draw)
app.command(context_settings=_KEEP_STRAY_WORDS)(compare.compare)
app.command()(schema.schema)
app.command()(backends.backends)
app.command()(conformance.conformance)
app.command()(studio.studio)
app.command()(worker.worker)
app.add_typer(runs.app, name="runs")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"harnest {version('harnest')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its code."""
    app(arguments, prog_name="harnest")

"""`harnest compare`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

from typer import Context, Option

from harnest._cli.arguments import read_answer, read_input, read_state
from harnest._cli.attaching import read_attachments
from harnest._cli.exits import Code, command, leave, show_error
from harnest._cli.options import Attach, Input, Json, State, TargetArgument, Text
from harnest._cli.results import json_text, original_document, result_document
from harnest._cli.screen import Screen, counted, one_line
from harnest._tooling import comparison as _comparison
from harnest._tooling.comparison import ORIGINAL, Comparison
from harnest._tooling.targets import load_target

_CELL = 36
_NOT_SHOWN = "-"


def compare(
    context: Context,
    target: TargetArgument,
    given: Input = None,
    text: Text = None,
    attach: Attach = None,
    state: State = None,
    answers: Annotated[
        list[str] | None,
        Option("--answer", metavar="VALUE", help="The answer to the next pause. Repeatable."),
    ] = None,
    backends: Annotated[
        list[str] | None,
        Option(
            "--backend",
            "-b",
            metavar="NAME",
            help="Compare only these. Give two, or one beside an original.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a graph on every backend, and fail unless they agree."""
    with command(as_json) as screen:
        value, first_state = read_input(given, text, context.args), read_state(state)
        files, loaded = read_attachments(attach), load_target(target)
        comparison = _comparison.compare(
            loaded.graph,
            value,
            state=first_state,
            attachments=files,
            answers=answers or (),
            backends=backends or None,
            read=read_answer,
            **loaded.options,
        )
        for name, reason in comparison.skipped.items():
            screen.note(f"Skipped {name}: {reason}", "yellow")
        documents = {name: result_document(each[-1]) for name, each in comparison.results.items()}
        if comparison.original:
            documents = {ORIGINAL: original_document(comparison.original[-1])} | documents
        objections = comparison.objections
        if as_json:
            screen.emit(
                {
                    "agree": not objections,
                    "difference": comparison.difference and asdict(comparison.difference),
                    "results": documents,
                    "refused": comparison.refused,
                    "skipped": comparison.skipped | comparison.unconfigured,
                }
            )
        else:
            if documents:
                screen.table(["", *documents], _rows(list(documents.values())))
                screen.say()
            _conclude(screen, comparison)
        leave(Code.FAILED if objections or comparison.reference.error else Code.COMPLETED)


def _rows(documents: list[dict[str, Any]]) -> Iterator[list[str]]:
    """The original has no steps and no messages, and its pauses have no nodes."""
    yield ["status", *(each["status"] for each in documents)]
    yield ["steps", *(str(each.get("steps", _NOT_SHOWN)) for each in documents)]
    if any(each["error"] for each in documents):
        errors = [each["error"]["message"] if each["error"] else "" for each in documents]
        yield ["error", *(one_line(error, _CELL) for error in errors)]
    if any(each["pauses"] for each in documents):
        if "steps" in documents[0]:
            cells = [", ".join(pause["node"] for pause in each["pauses"]) for each in documents]
        else:
            cells = [json_text([pause["prompt"] for pause in each["pauses"]]) for each in documents]
        yield ["pauses", *(one_line(each, _CELL) for each in cells)]
    for aspect in ("output", "state", "messages"):
        cells = [json_text(each[aspect]) if aspect in each else _NOT_SHOWN for each in documents]
        yield [aspect, *(one_line(each, _CELL) for each in cells)]


def _conclude(screen: Screen, comparison: Comparison) -> None:
    for objection in comparison.objections:
        screen.say(objection)
    if comparison.difference:
        screen.note("A node that reads a clock, a model or random numbers differs from run to run.")
    if comparison.objections:
        return
    result = comparison.reference
    agree = f"{len(comparison.results)} backends agree ({', '.join(comparison.results)})"
    if comparison.original:
        count = counted(len(comparison.results), "backend")
        agree = f"The original and {count} agree ({', '.join(comparison.results)})"
    if result.error:
        screen.say(f"{agree}, but the run failed on all of them.")
        show_error(screen, result.error)
    elif result.status == "paused":
        screen.say(f"{agree} up to the pause. To compare what follows, add --answer.")
    else:
        screen.say(f"{agree}.")

"""From a `Pause` to a question, and from an answer to the task's outcome (P1)."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from typing import Any

from harnest._core.ledger import Outcome, Question
from harnest._model.edges import Label, label_key, labels
from harnest._model.replies import ApprovalPause, Pause
from harnest._model.schemas import Schema, schema_for
from harnest._support.exits import is_interrupt, message_of
from harnest._support.wording import brief, did_you_mean, listed
from harnest._values import Tree, encode
from harnest._values.annotations import describe, rebuild
from harnest.errors import ResumeError

_TAG = "type"
"""An approval that has this choice takes any object with that key, whole, as the choice's data.
An imported program may expect its framework's own form of answer."""


def ask(pause: Pause, pause_id: str, node: str) -> Question:
    """Raises `TypeError` if no answer could satisfy `pause`."""
    question = _question(pause, pause_id, node)
    return replace(question, again=True) if pause.again else question


def _question(pause: Pause, pause_id: str, node: str) -> Question:
    prompt = encode(pause.prompt, "pause's prompt", node)
    if (other := pause.otherwise) is not None and not _is_bare_choice(other, pause.choices):
        raise TypeError(f"otherwise must name a choice that has no type, not {brief(other)}")
    if pause.choices is None:
        if pause.schema is None:
            return Question(pause_id, node, prompt, None, None, None)
        form = _schema(pause.schema).json_schema()
        return Question(pause_id, node, prompt, describe(pause.schema), None, encode(form))

    if pause.schema is not None:
        raise TypeError("a Pause takes schema or choices; for both, write choices={'edit': Type}")
    if isinstance(pause.choices, str) or not pause.choices:
        raise TypeError(f"choices must list one or more routes, not {brief(pause.choices)}")
    names = labels(list(pause.choices))
    types = list(pause.choices.values()) if isinstance(pause.choices, Mapping) else []
    choices = list(zip(names, types or [None] * len(names), strict=True))
    described = [(name, None if kind is None else describe(kind)) for name, kind in choices]
    form = encode(_form_of_choices([*choices, (other, str)] if other else choices))
    call = encode(pause.call) if isinstance(pause, ApprovalPause) else None
    return Question(pause_id, node, prompt, None, described, form, other, call)


def _is_bare_choice(name: object, choices: Any) -> bool:
    is_choice = isinstance(name, str) and name in list(choices or ())
    return is_choice and not (isinstance(choices, Mapping) and choices[name] is not None)


def _schema(annotation: Any) -> Schema:
    try:
        return schema_for(annotation)
    except TypeError as error:
        raise TypeError(f"a Pause cannot ask for {brief(annotation)}: {error}") from None


def _form_of_choices(choices: Sequence[tuple[Label, Any]]) -> dict[str, Any]:
    bare = [name for name, kind in choices if kind is None]
    options: list[dict[str, Any]] = [{"enum": bare}] if bare else []
    definitions: dict[str, Any] = {}
    for name, kind in choices:
        if kind is None:
            continue
        if not isinstance(name, str):
            raise TypeError(f"a choice that carries data must be a string, not {name!r}")
        form = _schema(kind).json_schema()
        definitions |= form.pop("$defs", {})
        options.append(
            {
                "type": "object",
                "properties": {name: form},
                "required": [name],
                "additionalProperties": False,
            }
        )
    whole = options[0] if len(options) == 1 else {"oneOf": options}
    return whole | {"$defs": definitions} if definitions else whole


def answered(outcome: Outcome, question: Question, answer: Any) -> Outcome:
    """The paused task's outcome, given `answer`. Raises `ResumeError` if that will not do."""
    done = replace(outcome, question=None, answers=())
    try:
        if question.choices is None:
            return replace(done, output=_checked(answer, question.answer_type))
        if question.call is not None and _is_tagged(answer, question.choices):
            answer = {_TAG: answer}
        name, kind, data = _chosen(question.choices, question.otherwise, answer)
        output = outcome.output if kind is None else _checked(data, kind)
        return replace(done, output=output, routes=(name,))
    except BaseException as error:  # A user's validator, or a damaged type, may raise anything.
        if is_interrupt(error):
            raise
        raise ResumeError(
            f"The answer to node {question.node!r} (pause {question.id!r}) was refused: "
            f"{message_of(error) or type(error).__name__}",
            node=question.node,
        ) from None


def _is_tagged(answer: Any, choices: Sequence[tuple[Label, Tree]]) -> bool:
    return isinstance(answer, Mapping) and _TAG in answer and _TAG in dict(choices)


def due_again(paused: Outcome, replied: Outcome) -> Outcome:
    """The outcome of a task that is to run again, from what `answered` made of its own (P4)."""
    assert paused.question
    answer = replied.output
    for name, kind in paused.question.choices or ():
        if label_key(name) == label_key(replied.routes[0]):
            answer = name if kind is None and answer is paused.output else {name: answer}
    return Outcome(paused.output, messages=replied.messages, answers=[*paused.answers, answer])


def _checked(answer: Any, kind: Tree) -> Tree:
    return encode(answer if kind is None else schema_for(rebuild(kind)).validate(answer), "answer")


def _chosen(
    choices: Sequence[tuple[Label, Tree]], otherwise: str | None, answer: Any
) -> tuple[Label, Tree, Any]:
    has_data = isinstance(answer, Mapping) and len(answer) == 1
    given, data = next(iter(answer.items())) if has_data else (answer, None)
    given = given.value if isinstance(given, Enum) else given
    for name, kind in choices:
        if type(given) is type(name) and label_key(given) == label_key(name):
            if name == otherwise and data is not None:
                return name, describe(str), data
            if kind is None and data is not None:
                raise ValueError(f"choice {name!r} carries no data.")
            if kind is not None and not has_data:
                raise ValueError(f"choice {name!r} carries data; answer {{{name!r}: ...}}.")
            return name, kind, data
    names = [name for name, _ in choices]
    raise ValueError(f"{brief(given)} is not one of {listed(names)}.{did_you_mean(given, names)}")


def read_answer(text: Any, choices: Sequence[Label] | None, otherwise: str | None) -> Any:
    """What a person means by `text`, if it is text. A schema reads JSON text by itself."""
    if choices is None or not isinstance(text, str) or text in choices:
        return text
    alike = [name for name in choices if str(name).casefold() == text.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text)
        names = list(parsed) if isinstance(parsed, dict) else [parsed]
        if otherwise is None or any(name in choices for name in names):
            return parsed
    return text if otherwise is None else {otherwise: text}

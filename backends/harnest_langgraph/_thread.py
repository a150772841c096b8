"""A hosted run's use of its LangGraph thread: what it reads from the keys, and writes to them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.runtime import get_runtime
from langgraph.types import Interrupt

from harnest.backend import (
    OpenPause,
    Plan,
    ResumeError,
    Run,
    Scope,
    decode,
    decode_state,
    encode,
    redact,
)
from harnest_langgraph._channels import Whole, WholeState, read_state
from harnest_langgraph._internals import answers_by_id, bare_answer, has_checkpointer
from harnest_langgraph._visit import Layout, Visit


def status_of(keys: Whole) -> str:
    """That of the thread's latest run."""
    kept = keys.get("harnest_run")
    return kept["status"] if kept else "completed"


def begin(layout: Layout, visit: Visit, keys: Whole, config: RunnableConfig) -> dict[str, Any]:
    """Start a run with this call's input, or take that as the answer to the thread's pause."""
    given = keys.get("harnest_input") or {}
    value = str(keys["messages"][-1].text) if given.get("is_chat") else given.get("value")
    visit.is_durable = has_checkpointer(config)
    update: dict[str, Any] = {"harnest_input": None} if visit.is_durable else {}

    if status_of(keys) == "paused":
        run = restore(layout, visit, keys, config).run
        try:
            run.reply(value)
        except ResumeError as error:
            # The new input has taken the interrupt's place, so raising would lose the pause.
            visit.refusal = error
    else:
        state = keys.get("state", {})
        if status_of(keys) != "completed":  # So its writes do not count.
            state = read_state(json.loads(keys["harnest_settled"]))
        elif visit.is_durable:
            update["harnest_settled"] = json.dumps(encode(state, "state"))
        if (overwrites := given.get("state")) is not None:
            state = {**state, **overwrites} if isinstance(overwrites, Mapping) else overwrites
        run = Run.start(_plan(layout, visit), value, state, deps=_deps(layout))
    visit.scope = run.scope
    return update


def restore(layout: Layout, visit: Visit, keys: Whole, config: RunnableConfig) -> Scope:
    kept = keys.get("harnest_run")
    if not kept:
        raise ResumeError("This thread holds no unfinished run to go on with.")
    visit.scope = Run.restore(_plan(layout, visit), kept["snapshot"], deps=_deps(layout)).scope
    visit.is_durable = has_checkpointer(config)
    visit.is_wide = len(visit.scope.pending) > 1
    return visit.scope


def _plan(layout: Layout, visit: Visit) -> Plan:
    limits = (layout.plan.max_concurrency, visit.limits["max_concurrency"])
    return replace(layout.plan, max_concurrency=min(filter(None, limits), default=None))


def _deps(layout: Layout) -> Any:
    context = get_runtime().context
    return layout.deps if context is None else context


def committed(run: Run, visit: Visit) -> dict[str, Any]:
    """The update for the commit just made."""
    update: dict[str, Any] = {}
    scope = run.scope
    if messages := run.take_messages():
        update["messages"] = [AIMessage(said.text, id=said.id) for said in messages]
    if scope.status == "completed":
        update["value"] = decode(scope.output)
    if not visit.has_shown_state:
        visit.has_shown_state = True
        update["state"] = WholeState(decode_state(run.state))
    elif changes := run.changes:
        update["state"] = decode_state(changes)
    if visit.is_durable:
        update["harnest_run"] = {"snapshot": run.snapshot(), "status": scope.status}
    return update


def _interrupt_id(run: Run, pause: OpenPause) -> str:
    """LangGraph takes a dict for answers by id only if its keys are 32 hex digits."""
    return hashlib.sha256(f"{run.id}:{pause.id}".encode()).hexdigest()[:32]


def interruption(run: Run) -> GraphInterrupt:
    return GraphInterrupt(
        [
            Interrupt(
                {
                    "node": pause.node,
                    "prompt": redact(encode(pause.prompt)),
                    "choices": pause.choices,
                    "schema": pause.schema,
                },
                id=_interrupt_id(run, pause),
            )
            for pause in run.pauses
        ]
    )


def answer(run: Run, visit: Visit, config: RunnableConfig) -> None:
    """Apply this call's `Command(resume=...)`. If it answers nothing, go on waiting."""
    pauses, by_id = run.pauses, answers_by_id(config)
    if by_id is not None:
        ids = {pause.id: _interrupt_id(run, pause) for pause in pauses}
        answers = {ours: by_id[theirs] for ours, theirs in ids.items() if theirs in by_id}
    elif visit.may_answer and (bare := bare_answer(config)) is not None:
        if len(pauses) > 1:  # Later releases of LangGraph refuse this before we see it.
            raise ResumeError(f"{len(pauses)} pauses are open. Answer each by its interrupt's id.")
        answers = {pauses[0].id: bare}
    else:
        answers = {}
    if not answers:
        raise interruption(run)
    run.answer(answers)

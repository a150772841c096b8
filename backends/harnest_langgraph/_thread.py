"""A call of a built object: what its session reads from the thread's keys, and writes to them."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.runtime import get_runtime
from langgraph.types import Command, Interrupt

from harnest.backend import Execution, Plan, Session, trees
from harnest.errors import HarnestError, ResumeError
from harnest_langgraph import _leftovers, _messages, _saved
from harnest_langgraph._calls import Call, Root
from harnest_langgraph._channels import Delivered
from harnest_langgraph._internals import (
    answers_by_id,
    bare_answer,
    channels_of,
    checkpoint_id_now,
    checkpointer_in,
    is_in_node,
    write,
)


class ThreadCall(Call):
    """One call of the built `graph`, with the input `given` and the caller's whole `config`."""

    def __init__(self, root: Root, graph: Any, given: Any, config: RunnableConfig) -> None:
        super().__init__(root)
        self._graph, self._deps = graph, graph.deps
        self._plan: Plan = graph.layout.plan
        self._began = checkpoint_id_now()
        self._asked = config.get("configurable", {}).get("checkpoint_id")
        self._has_thread = bool(checkpointer_in(config, graph.checkpointer)) and (
            graph.checkpointer is True or not is_in_node(config)
        )
        """Whether the next call will find this one's transcript."""
        self._leftovers = _leftovers.Leftovers()
        self.may_answer = (given.resume if isinstance(given, Command) else given) is not None
        """Whether the call can carry an answer. If not, one that LangGraph holds is old."""
        update = given.update if isinstance(given, Command) else None
        self._state = update.get("state") if isinstance(update, dict) else None
        self._session: Session | None = None
        self._lost = _saved.Lost()
        self._is_first_step = True
        self._claims = ExitStack()
        self.has_halted = False
        self.refusal: HarnestError | None = None
        """Why this call's input did not answer the pause, to be raised once the run waits again."""

    async def aclose(self) -> None:
        if self._session:
            self._session.close()
        self._claims.close()

    async def begin(self, given: dict[str, Any], config: RunnableConfig) -> None:
        """Start a run with this call's input, or take that as the answer to the thread's pause."""
        record = self._read(config).record
        if record and record.get("status") == "running" and record.get("format") != 1:
            self._leftovers = await _leftovers.find(self._graph, config, self._began, self._asked)
        session, noted = self._open(config), given.get("harnest_input") or {}
        self.load(self._leftovers.patches)
        write(config, [("harnest_input", None)])
        if session.status != "paused":
            self.execution = self._start(session, given)
        else:
            try:
                if noted.get("is_chat") or "value" in noted:
                    self.execution = self._start(session, given)
                else:
                    self.execution = session.resume(state=noted.get("state"))
            except HarnestError as error:
                # The new input has taken the interrupt's place, so raising would hide the pause.
                self.refusal = error
        self.is_current = True

    def halt(self, config: RunnableConfig) -> dict[str, Any] | None:
        """Raise the run's error or its interrupts, or give the update that closes it.

        Gives `None` if LangGraph has resumed the graph here, and the run can go on.
        """
        session = self._open(config)
        if not self.is_current and session.status != "completed":
            answers = self._answers(session, config)
            if answers or session.status != "paused":
                self._resume(answers, config)
                return None
        self.has_halted = True
        if session.status == "paused":
            raise GraphInterrupt(_interrupts(session))
        if self.execution and self.execution.error:
            raise self.execution.error
        if self.execution:
            return {}
        write(config, [("harnest_lost", "")])
        return self._lost.update()

    def save_step(self, config: RunnableConfig) -> dict[str, Any]:
        session, execution = self._open(config), self.execution
        assert execution
        writes = _saved.Lost(*session.take_changes())
        if self._is_first_step:
            writes = self._lost.then(writes.changed, writes.unset)
        writes.output = [execution.output] if execution.status == "completed" else []
        update = writes.update()
        if not (writes.changed or writes.unset or self._is_first_step):
            del update["state"]
        if messages := session.take_messages():
            update["messages"] = [AIMessage(said.text, id=said.id) for said in messages]
        if not self._has_thread and execution.status == "completed":
            chat = channels_of(config)["messages"].get()
            noted = [*_messages.noting_rewrites(chat, session.transcript)] if chat else []
            update |= {"messages": [*noted, *update.get("messages", ())]} if noted else {}
        if self.root.saver:
            additions = [json.dumps(each) for each in session.take_transcript()]
            if self._is_first_step:
                additions[:0] = self._leftovers.additions
            write(config, [("harnest_transcript", additions)] if additions else [])
            record, copy = session.save(), Delivered(json.dumps(vars(writes)))
            write(config, [("harnest_run", record and json.dumps(record)), ("harnest_lost", copy)])
        self._is_first_step = False
        return update

    def _start(self, session: Session, given: dict[str, Any]) -> Execution:
        noted = given.get("harnest_input") or {}
        if not noted.get("is_chat"):
            return session.start(noted.get("value"), noted.get("state"))
        *earlier, message = given["messages"][-noted.get("count", 1) :]
        return session.start(
            str(message.text),
            noted.get("state"),
            attachments=_messages.attachments_of(message),
            message_id=message.id,
            earlier=[*_messages.chat_messages(earlier)],
        )

    def _open(self, config: RunnableConfig) -> Session:
        if self._session:
            return self._session
        saved, held = self._read(config), channels_of(config)["state"]
        lost = self._lost = saved.lost.without(held.edited)
        state = {key: tree for key, tree in (held.trees or {}).items() if key not in lost.unset}
        plan = self._plan
        if limit := self.root.limits["max_concurrency"]:
            plan = replace(plan, max_concurrency=min(limit, plan.max_concurrency or limit))
        deps = get_runtime().context if self._deps is None else self._deps
        edited = held.edited if saved.lost.is_any else held.edited | held.edited_before
        additions = [*channels_of(config)["harnest_transcript"].get(), *self._leftovers.additions]
        kept = saved.record, state | lost.changed, [*map(json.loads, additions)]
        session = Session(plan, *kept, deps=deps, edited=edited)
        self._session = session
        if checkpointer_in(config):
            self.root.saver = session
        return session

    def _restore(self, config: RunnableConfig) -> None:
        self._resume({}, config)

    def _resume(self, answers: dict[str, Any], config: RunnableConfig) -> None:
        session, thread = self._open(config), config["configurable"].get("thread_id")
        self._claims.enter_context(Session.exclusive(("langgraph", thread, session.run_id)))
        self.execution, self.is_current = session.resume(answers, self._state), True

    def _patches(self, config: RunnableConfig) -> Iterable[str]:
        return self._read(config).patches if self._is_first_step else ()

    def _read(self, config: RunnableConfig) -> _saved.Saved:
        channels = channels_of(config)
        keys = {key: channels[key].get() for key in _saved.KEYS if channels[key].is_available()}
        saved = _saved.read(self._plan, keys | self._leftovers.keys)
        if self._leftovers.keys and saved.record:
            saved.record["status"] = "running"  # Nobody has seen its pause, so nothing answers it.
        return saved

    def _answers(self, session: Session, config: RunnableConfig) -> dict[str, Any]:
        """This call's `Command(resume=...)`, by pause id."""
        pauses = session.pauses if session.status == "paused" else []
        if (by_id := answers_by_id(config)) is not None:
            ids = {pause.id: _interrupt_id(session, pause.id) for pause in pauses}
            return {ours: by_id[theirs] for ours, theirs in ids.items() if theirs in by_id}
        if not pauses or not self.may_answer or (bare := bare_answer(config)) is None:
            return {}
        if len(pauses) > 1:
            raise ResumeError(f"{len(pauses)} pauses are open. Answer each by its interrupt's id.")
        return {pauses[0].id: bare}


def _interrupt_id(session: Session, pause_id: str) -> str:
    """LangGraph takes a dict for answers by id only if its keys are 32 hex digits."""
    return hashlib.sha256(f"{session.run_id}:{pause_id}".encode()).hexdigest()[:32]


def _interrupts(session: Session) -> list[Interrupt]:
    return [
        Interrupt(
            {
                "node": pause.node,
                "prompt": trees.redact(trees.encode(pause.prompt)),
                "choices": pause.choices,
                "schema": pause.schema,
            }
            | ({"otherwise": pause.otherwise} if pause.otherwise else {}),
            id=_interrupt_id(session, pause.id),
        )
        for pause in session.pauses
    ]

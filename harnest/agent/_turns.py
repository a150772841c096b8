"""The `model` task of an agent: one request, and what follows from its reply."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from harnest._model.context import GraphContext
from harnest._model.replies import Event, Failure
from harnest._support.wording import listed
from harnest._values.text import as_text
from harnest.agent._client import OUTPUT_TOOL, Client, Prompt, Reply
from harnest.agent._context import TRANSCRIPT, enclosing
from harnest.agent._errors import ReplyError, TransientModelError, TurnLimitError
from harnest.agent._history import record
from harnest.agent._messages import (
    Message,
    Part,
    arguments_in,
    calls_in,
    from_user,
    request,
    text_in,
    tool_result,
)
from harnest.agent._output import Output
from harnest.agent._redaction import without_credentials
from harnest.agent._spans import ask
from harnest.agent._usable import Usable


@dataclass(frozen=True, kw_only=True)
class Turns:
    agent: str
    client: Client
    instruction: Callable[[GraphContext], Awaitable[str]]
    history: Callable[[GraphContext], Awaitable[list[Message]]]
    tools: Callable[[], Awaitable[Mapping[str, Usable]]]
    output: Output | None
    output_key: str | None
    settings: Mapping[str, Any]
    max_turns: int
    max_repairs: int
    speaks: bool
    remembers: bool

    async def take(self, value: Any, context: GraphContext) -> AsyncGenerator[Any, None]:
        """`value` is the agent's input, or the results of the calls that the last reply made."""
        before: list[Message] = context.state.get(TRANSCRIPT, [])
        new = _opening(before, value)
        outer = enclosing(context, levels=1)
        prompt = Prompt(
            agent=self.agent,
            instruction=await self.instruction(outer),
            messages=[*await self.history(outer), *before, *new],
            tools=[tool.spec for tool in (await self.tools()).values()],
            output_schema=self.output.json_schema if self.output else None,
            settings=self.settings,
        )
        is_aloud = self.speaks and not self.output
        async with aclosing(ask(self.client, prompt, outer)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Reply):
                    reply = piece
                elif is_aloud:
                    yield Event(message=piece, partial=True)
        yield Event(usage=reply.usage)
        if reply.fault:
            raise reply.fault
        text, calls = text_in(reply.message).strip(), calls_in(reply.message)
        is_empty = not text and not calls
        new.append(reply.message | {"parts": []} if is_empty else reply.message)
        if is_empty and not (self.output and self.output.is_nullable):
            yield self._ask_again(before, new)
            return
        said = text if is_aloud and text else None

        if not self._is_answer(reply.message):
            yield self._call_tools(before, new, said)
            return
        try:
            output = self._read(text, calls)
        except ValueError as error:
            yield self._send_back(before, new, str(error))
            return
        if calls:  # Providers refuse a history in which a call has no result.
            new.append(request(*(tool_result(call, "Taken.") for call in calls)))
        writes = {self.output_key: output} if self.output_key else {}
        if self.remembers:
            writes |= record(self.agent, context.run_id, [*before, *new], said)
        yield Event(message=said, state_delta=writes)
        yield output  # By itself, as None may be the output.

    def _is_answer(self, message: Message) -> bool:
        return all(self.output and call["tool_name"] == OUTPUT_TOOL for call in calls_in(message))

    def _read(self, text: str, calls: list[Part]) -> Any:
        if not self.output:
            return text
        return self.output.read(arguments_in(calls[0].get("args")) if calls else text or "null")

    def _call_tools(self, before: list[Message], new: list[Message], said: str | None) -> Event:
        calls = [
            {"tool": call["tool_name"], "arguments": arguments_in(call.get("args"))}
            for call in calls_in(new[-1])
        ]
        if len(_replies(before)) + 1 >= self.max_turns:
            raise TurnLimitError(
                f"Agent {self.agent!r} has taken its {self.max_turns} turns, and would next call "
                f"{listed(call['tool'] for call in calls)}. Raise max_turns, or narrow its task."
            )
        return Event(calls, "tools", said, {TRANSCRIPT: new})

    def _misfits(self, messages: list[Message]) -> int:
        return sum(map(self._is_answer, _replies(messages)))

    def _can_repair(self, messages: list[Message]) -> bool:
        has_turns = len(_replies(messages)) < self.max_turns
        return has_turns and self._misfits(messages) <= self.max_repairs

    def _ask_again(self, before: list[Message], new: list[Message]) -> Event:
        """A model that thinks its tool calls said it all stays silent until it gets a message."""
        if not (any(map(calls_in, before)) and self._can_repair([*before, *new])):
            raise TransientModelError("The model's reply was empty.")
        reminder = from_user("Your reply was empty. Give your answer now.")
        return Event("empty reply", "repair", state_delta={TRANSCRIPT: [*new, reminder]})

    def _send_back(self, before: list[Message], new: list[Message], reasons: str) -> Event:
        if not self._can_repair([*before, *new]):
            misfits = self._misfits([*before, *new])
            raise ReplyError(
                f"Agent {self.agent!r} gave no answer that fits its output_schema, in {misfits} "
                f"{'try' if misfits == 1 else 'tries'}. The last: {reasons}"
            )
        complaint = f"That does not fit the schema: {reasons}\nAnswer again, in JSON that fits."
        results = [tool_result(call, complaint, failed=True) for call in calls_in(new[-1])]
        correction = request(*results) if results else from_user(complaint)
        return Event(reasons, "repair", state_delta={TRANSCRIPT: [*new, correction]})


def _replies(messages: list[Message]) -> list[Message]:
    return [message for message in messages if message["kind"] == "response"]


def _opening(transcript: list[Message], value: Any) -> list[Message]:
    """What this turn adds to the transcript before the model is asked."""
    if not transcript:
        text = "" if value is None else as_text(value)
        return [from_user(text)] if text.strip() else []
    if not (calls := calls_in(transcript[-1])):  # It ends in a correction.
        return []
    results = [
        tool_result(call, without_credentials(f"{result.type}: {result.message}"), failed=True)
        if isinstance(result, Failure)
        else tool_result(call, as_text(result))
        for call, result in zip(calls, value, strict=True)
    ]
    return [request(*results)]

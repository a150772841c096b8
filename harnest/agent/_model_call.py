"""One call of a model, with the host's hooks and the agent's own around it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from harnest._core.requests import withheld, write_request
from harnest._model.calls import ModelRequest
from harnest._model.chat import ChatMessage, with_native
from harnest._model.context import GraphContext
from harnest._model.replies import Event
from harnest._runtime.context import attempt_of, host_hooks
from harnest._support.prompt_secrets import secret_hider
from harnest.agent._client import Client, Reply
from harnest.agent._hooks import Hooks
from harnest.agent._replies import turn_id, with_call_ids
from harnest.agent._spans import ask


@dataclass
class ModelCall:
    client: Client
    hooks: Hooks
    task: GraphContext
    """The context of the task that makes the call."""
    context: GraphContext
    """That which the user's functions are given."""
    speaks: bool
    reply: ChatMessage = field(init=False)
    """Set by `make`."""

    async def make(self, request: ModelRequest) -> AsyncGenerator[Event, None]:
        """Yields the tokens and the usage as they come."""
        host, turn = host_hooks(self.task), turn_id(request, self.context)
        attempt, model = attempt_of(self.task), self.client.model_name
        sources, before_hooks = attempt.has_read, (request.instruction, [*request.messages])
        # The host is shown what is to be sent, so that it records nothing which a hook removes.
        asked = await self.hooks.on_request(request, self.context)
        if host and isinstance(asked, ModelRequest):
            asked = await host.before_model(asked, model)
        if isinstance(asked, ChatMessage):
            attempt.add_request(withheld({"agent": request.agent, "model": model}, "answered"))
            self.reply = with_call_ids(asked, turn)
            return
        if (asked.instruction, asked.messages) != before_hooks:
            sources = attempt.has_read
        if attempt.is_recorded:
            attempt.add_request(
                write_request(asked, model, attempt.task.view, sources, secret_hider())
            )
        is_streamed = self.speaks and not self.hooks.after_model  # That may withhold the text.
        try:
            async with aclosing(ask(self.client, asked, self.context)) as pieces:
                async for piece in pieces:
                    if isinstance(piece, Reply):
                        whole = piece
                    elif (token := await host.on_token(piece) if host else piece) and is_streamed:
                        yield Event(message=token, partial=True)
            yield Event(usage=whole.usage)
            if whole.fault:
                raise whole.fault
        except Exception as error:
            if not (instead := host and await host.on_model_error(error)):
                raise
            self.reply = with_call_ids(instead, turn)
            return
        reply = _with_usage(with_call_ids(whole.message, turn), whole)
        if host:
            reply = with_call_ids(await host.after_model(reply), turn)
        self.reply = _with_usage(await self.hooks.on_reply(reply, turn, self.context), whole)


def _with_usage(message: ChatMessage, whole: Reply) -> ChatMessage:
    if message.usage == whole.usage:
        return message
    return with_native(replace(message, usage=whole.usage), message.native)

"""The client for a model's name, or for a pydantic-ai model object.

Nothing is imported, read from the environment or connected until the first request, so a graph can
be checked and drawn without a key.
"""

import asyncio
import re
import sys
from collections.abc import AsyncGenerator, Iterator
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from typing import Any

from harnest._model.context import GraphContext
from harnest._support.extras import needs
from harnest._support.threads import post
from harnest._support.wording import brief
from harnest.agent._client import Client, ModelRequest, Reply
from harnest.agent._redaction import check_url, without_paths
from harnest.agent._shared_resource import SharedResource

AT_A_SERVER = re.compile(r"(?:(?P<name>.*?)@)??(?P<url>https?://.+)")
SERVER_PROVIDER = "openai-compatible"


def client_for(model: object) -> Client:
    """Raises `TypeError` if `model` is none, and `ValueError` if its URL is malformed."""
    if isinstance(model, Client):
        return model
    models = sys.modules.get("pydantic_ai.models")
    is_object = isinstance(model, getattr(models, "Model", ()))
    if is_object or (isinstance(model, str) and model.strip()):
        return _Provided(model)
    raise TypeError(
        "model must be a name such as 'openai:gpt-5', a pydantic-ai model or a ScriptedModel, "
        f"not {brief(model)}."
    )


@asynccontextmanager
async def _connect(model: Any) -> AsyncGenerator[Any, None]:
    needs("An agent's model", pydantic_ai="'pydantic-ai-slim[anthropic,openai]'")
    provider = import_module("harnest.agent._provider")
    async with provider.connect(model) as connection:
        yield connection


def _names_of(model: Any) -> tuple[str, str]:
    """The provider's and the model's."""
    if not isinstance(model, str):
        return model.system, model.model_name
    if server := AT_A_SERVER.fullmatch(model.strip()):
        check_url(server["url"])
        return SERVER_PROVIDER, server["name"] or "default"
    provider, colon, name = without_paths(model).partition(":")  # It may be a mistyped URL.
    return (provider, name) if colon else (Client.provider_name, model)


def models_in(model: object) -> Iterator[Any]:
    """`model`, and all that it passes requests to as a fallback model or a wrapper."""
    yield model
    for inner in [*getattr(model, "models", ()), getattr(model, "wrapped", None)]:
        if inner is not None:
            yield from models_in(inner)


def answering_models(model: object) -> list[Any]:
    """Those of `models_in` that make requests themselves."""
    return [m for m in models_in(model) if not (hasattr(m, "models") or hasattr(m, "wrapped"))]


class _Provided(Client):
    def __init__(self, model: object) -> None:
        self.provider_name, self.model_name = _names_of(model)
        self.has_own_spans = any(hasattr(m, "instrumentation_settings") for m in models_in(model))
        self._connection = SharedResource(partial(_connect, model))

    async def stream(
        self, request: ModelRequest, context: GraphContext
    ) -> AsyncGenerator[str | Reply, None]:
        tokens: asyncio.Queue[str | None] = asyncio.Queue()
        hear = partial(post, asyncio.get_running_loop(), tokens.put_nowait)
        asking = asyncio.create_task(self._connection.use(lambda each: each.ask(request, hear)))
        asking.add_done_callback(lambda _: tokens.put_nowait(None))
        try:
            while (token := await tokens.get()) is not None:
                yield token
            yield await asking
        finally:
            asking.cancel()

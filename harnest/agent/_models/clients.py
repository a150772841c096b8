"""The client for a model's name, or for a model object of pydantic-ai, LangChain or ADK.

Nothing is imported, read from the environment or connected until the first request, so a graph can
be checked and drawn without a key.
"""

import asyncio
import sys
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from importlib import import_module
from typing import Any

from harnest._model.calls import ModelRequest
from harnest._model.context import GraphContext
from harnest._support.extras import needs
from harnest._support.threads import post
from harnest._support.wording import brief
from harnest.agent._client import Client, Reply
from harnest.agent._models.names import AT_A_SERVER, SERVER_PROVIDER, split_name
from harnest.agent._redaction import check_url, without_paths
from harnest.agent._shared_resource import SharedResource


def client_for(model: object) -> Client:
    """Raises `TypeError` if `model` is none, and `ValueError` if its URL is malformed."""
    if isinstance(model, Client):
        return model
    if (isinstance(model, str) and model.strip()) or _is_a(model, "pydantic_ai.models", "Model"):
        client = _Connected(partial(_connect, model), *_names_of(model))
        client.has_own_spans = any(hasattr(m, "instrumentation_settings") for m in models_in(model))
        return client
    if _is_a(model, "langchain_core.runnables.base", "Runnable"):
        adapter = import_module("harnest.agent._models.frameworks.langchain")
    elif _is_a(model, "google.adk.models.base_llm", "BaseLlm"):
        adapter = import_module("harnest.agent._models.frameworks.adk")
    else:
        raise TypeError(
            "model must be a name such as 'gemini-2.5-flash' or 'openai:gpt-5', a model of "
            f"pydantic-ai, LangChain or ADK, or a ScriptedModel, not {brief(model)}."
        )
    return _Connected(partial(adapter.connect, model), *adapter.names_of(model))


def _is_a(model: object, module: str, name: str) -> bool:
    """Without importing `module`: whoever has an object of its class has done so."""
    return isinstance(model, getattr(sys.modules.get(module), name, ()))


@asynccontextmanager
async def _connect(model: Any) -> AsyncGenerator[Any, None]:
    needs("An agent's model", pydantic_ai="'pydantic-ai-slim[anthropic,google,openai]'")
    provider = import_module("harnest.agent._models.provider")
    async with provider.connect(model) as connection:
        yield connection


def _names_of(model: Any) -> tuple[str, str]:
    """The provider's and the model's."""
    if not isinstance(model, str):
        return model.system, model.model_name
    if server := AT_A_SERVER.fullmatch(model.strip()):
        check_url(server["url"])
        return SERVER_PROVIDER, server["name"] or "default"
    provider, name = split_name(without_paths(model))  # It may be a mistyped URL.
    return provider or Client.provider_name, name


def models_in(model: object) -> Iterator[Any]:
    """`model`, and all that it passes requests to as a fallback model or a wrapper."""
    yield model
    for inner in _inner_models(model):
        yield from models_in(inner)


def answering_models(model: object) -> list[Any]:
    """Those of `models_in` that make requests themselves."""
    return [each for each in models_in(model) if not _inner_models(each)]


def _inner_models(model: object) -> list[Any]:
    inner = [*getattr(model, "models", ()), getattr(model, "wrapped", None)]
    return [each for each in inner if each is not None]


class _Connected(Client):
    """A model whose requests are made on the loop that holds its connections."""

    def __init__(
        self, connect: Callable[[], AbstractAsyncContextManager[Any]], provider: str, name: str
    ) -> None:
        self.provider_name, self.model_name = provider, name
        self._connection = SharedResource(connect)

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

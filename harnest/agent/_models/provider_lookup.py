"""The pydantic-ai model that a name stands for."""

import os
import re

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import infer_provider_class

from harnest.agent._errors import ModelError
from harnest.agent._models.names import AT_A_SERVER, SERVER_PROVIDER, split_name
from harnest.agent._redaction import without_paths
from harnest.errors import MissingExtraError

SERVER_KEY = "HARNEST_MODEL_API_KEY"
"""The variable that holds the key of a server named by its URL, which never gets a provider's."""

_NOT_OUR_ADVICE = re.compile(r"\s*To try Pydantic AI without an API key.*", re.DOTALL)
_VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")
"""Google's SDK obeys the first of these that is set."""


def model_named(name: str) -> Model:
    try:
        return _lookup(name.strip())
    except ImportError as error:
        raise MissingExtraError(f"A model needs a package that is missing. {error}") from None
    except (UserError, ValueError) as error:
        reason = _NOT_OUR_ADVICE.sub("", str(error))
        raise ModelError(without_paths(reason) if "://" in name else reason) from None


def _lookup(name: str) -> Model:
    if server := AT_A_SERVER.fullmatch(name):
        return _at_server(server["name"] or "default", server["url"])
    if name == "test":
        return infer_model(name)
    provider, model = split_name(name)
    if not (provider and _exists(provider)):
        # Not pydantic-ai's error, which suggests the nearest name at any provider.
        why = f"There is no provider {provider!r}." if provider else "It names no provider."
        raise UserError(
            f"Unknown model: {name} ({why} Write PROVIDER:MODEL, or MODEL@URL for a server of "
            "your own.)"
        )
    if provider == "ollama":
        return _at_ollama(model)
    if provider == "google" and model == name.removeprefix("models/") and _uses_vertex():
        provider = "google-cloud"  # As ADK reads a bare name.
    return infer_model(f"{provider}:{model}")


def _exists(provider: str) -> bool:
    try:
        infer_provider_class(provider)
    except ValueError:
        return False
    return True


def _uses_vertex() -> bool:
    switch = next((os.environ[name] for name in _VERTEX_SWITCHES if name in os.environ), "")
    return switch.lower() in ("1", "true")


def _at_server(name: str, url: str) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    provider = OpenAICompatibleProvider(
        SERVER_PROVIDER,
        base_url=url,
        api_key=os.environ.get(SERVER_KEY),
        profile={"supports_json_schema_output": True},
    )
    return OpenAIChatModel(name, provider=provider)


def _at_ollama(name: str) -> Model:
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.providers.ollama import OllamaProvider

    root = os.environ.get("OLLAMA_API_BASE") or "http://localhost:11434"  # LiteLLM's variable.
    url = os.environ.get("OLLAMA_BASE_URL") or f"{root.rstrip('/').removesuffix('/v1')}/v1"
    return OllamaModel(name, provider=OllamaProvider(base_url=url))

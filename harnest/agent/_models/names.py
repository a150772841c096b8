"""Models' names as people write them: pydantic-ai's, LiteLLM's, LangChain's and bare ones."""

import re

AT_A_SERVER = re.compile(r"(?:(?P<name>.*?)@)??(?P<url>https?://.+)")
SERVER_PROVIDER = "openai-compatible"

_BEFORE_A_SLASH = {
    "dashscope": "alibaba",
    "fireworks_ai": "fireworks",
    "gemini": "google",
    "hosted_vllm": "vllm",
    "moonshot": "moonshotai",
    "ollama_chat": "ollama",
    "together_ai": "together",
    "vertex_ai": "google-cloud",
}
"""LiteLLM's names of providers, where pydantic-ai's differ."""

_BEFORE_A_COLON = {
    "azure_openai": "azure",
    "bedrock_converse": "bedrock",
    "gemini": "google",
    "google-gla": "google",
    "google-vertex": "google-cloud",
    "google_genai": "google",
    "google_vertexai": "google-cloud",
    "mistralai": "mistral",
}
"""LangChain's, and pydantic-ai's earlier ones."""

_FAMILIES = {
    "anthropic": re.compile(r"claude-[^:/]+"),
    "google": re.compile(r"(models/)?gemini-[^:/]+"),
    "openai": re.compile(r"(gpt-(?!oss)|chatgpt-|o\d\b)[^:/]*|ft:gpt-.+"),
    "xai": re.compile(r"grok-[^:/]+"),
}
"""No family with open weights is here: its name does not say who is to be sent the chat."""

_PREFIXED = re.compile(r"(?P<provider>[\w-]+)(?P<mark>[:/])(?P<model>.+)")


def split_name(name: str) -> tuple[str | None, str]:
    """pydantic-ai's name of the provider, which may not exist, and the model's own name."""
    name = name.strip()
    for provider, family in _FAMILIES.items():
        if family.fullmatch(name):
            return provider, name.removeprefix("models/")
    if name.startswith("gateway/") and ":" in name:
        provider, _, model = name.partition(":")
        return provider, model
    if not (parts := _PREFIXED.fullmatch(name)):
        return None, name
    aliases = _BEFORE_A_SLASH if parts["mark"] == "/" else _BEFORE_A_COLON
    return aliases.get(parts["provider"], parts["provider"]), parts["model"]

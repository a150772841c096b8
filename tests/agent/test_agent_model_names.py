"""Models' names as people write them."""

import pytest
from mock_provider import KEY, Stream
from real_models import Asker

from harnest.agent import ModelError
from harnest.agent._models.names import split_name
from harnest.agent._models.provider_lookup import model_named

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated by its provider")


@pytest.fixture(autouse=True)
def no_googles_variables(monkeypatch):
    for name in ("GENAI_USE_VERTEXAI", "GENAI_USE_ENTERPRISE", "APPLICATION_CREDENTIALS"):
        monkeypatch.delenv(f"GOOGLE_{name}", raising=False)
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)


def test_a_name_gives_its_provider_and_its_model():
    expected = {
        "gemini-2.5-flash": ("google", "gemini-2.5-flash"),
        "models/gemini-2.5-flash": ("google", "gemini-2.5-flash"),
        "gemini/gemini-2.5-flash": ("google", "gemini-2.5-flash"),
        "google_genai:gemini-2.5-flash": ("google", "gemini-2.5-flash"),
        "vertex_ai/gemini-2.5-flash": ("google-cloud", "gemini-2.5-flash"),
        " gpt-4o ": ("openai", "gpt-4o"),
        "o3-mini": ("openai", "o3-mini"),
        "ft:gpt-4o:acme::1": ("openai", "ft:gpt-4o:acme::1"),
        "openai/gpt-4o": ("openai", "gpt-4o"),
        "claude-sonnet-4-5": ("anthropic", "claude-sonnet-4-5"),
        "claude-agent:opus": ("claude-agent", "opus"),
        "ollama_chat/phi4:14b": ("ollama", "phi4:14b"),
        "openrouter/openai/gpt-4o:free": ("openrouter", "openai/gpt-4o:free"),
        "openrouter:openai/gpt-4o": ("openrouter", "openai/gpt-4o"),
        "gateway/openai:gpt-5": ("gateway/openai", "gpt-5"),
        "gpt-oss-20b": (None, "gpt-oss-20b"),
        "mistralai/Mistral-7B": ("mistralai", "Mistral-7B"),  # A repository, so no provider.
    }
    assert {name: split_name(name) for name in expected} == expected


@pytest.mark.parametrize(
    "name, path, model",
    [
        ("gpt-4o", "/v1/responses", "gpt-4o"),
        ("openai/gpt-4o", "/v1/responses", "gpt-4o"),
        ("anthropic/claude-sonnet-4-5", "/v1/messages", "claude-sonnet-4-5"),
        ("ollama/phi4:14b", "/ollama/v1/chat/completions", "phi4:14b"),
        ("gemini-2.5-flash", "/v1beta/models/gemini-2.5-flash:streamGenerateContent", None),
    ],
)
def test_a_name_reaches_its_provider(server, monkeypatch, name, path, model):
    monkeypatch.delenv("OLLAMA_BASE_URL", raising=False)
    monkeypatch.setenv("OLLAMA_API_BASE", f"{server.url}/ollama/")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
    server.replies = [Stream(("Hello",))]
    assert Asker(name)("hi").message.text == "Hello"
    assert (server.paths[0].partition("?")[0], server.bodies[0].get("model")) == (path, model)


def test_ollama_is_on_this_machine_unless_a_variable_says_otherwise(monkeypatch):
    monkeypatch.delenv("OLLAMA_BASE_URL", raising=False)
    monkeypatch.delenv("OLLAMA_API_BASE", raising=False)
    assert model_named("ollama/phi4").base_url == "http://localhost:11434/v1/"


def test_a_bare_gemini_name_follows_adks_switch_to_vertex(monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "TRUE")
    names = ["gemini-2.5-flash", "gemini/gemini-2.5-flash"]
    assert [model_named(name).client.vertexai for name in names] == [True, False]


def test_a_missing_key_is_that_of_the_provider_that_was_named(monkeypatch):
    for name in ("openai/gpt-4o", "openrouter/openai/gpt-4o", "anthropic/claude-sonnet-4-5"):
        variable = f"{name.partition('/')[0].upper()}_API_KEY"
        monkeypatch.delenv(variable, raising=False)
        with pytest.raises(ModelError, match=variable):
            model_named(name)


@pytest.mark.parametrize(
    "name, why",
    [
        ("acme/gpt-4o", "There is no provider 'acme'."),
        ("acme:gpt-4o", "There is no provider 'acme'."),
        ("llama-3.3-70b", "It names no provider."),
    ],
)
def test_a_hint_names_no_other_provider(name, why):
    with pytest.raises(ModelError) as caught:
        model_named(name)
    advice = "Write PROVIDER:MODEL, or MODEL@URL for a server of your own."
    assert str(caught.value) == f"Unknown model: {name} ({why} {advice})"

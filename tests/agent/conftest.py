import pytest
from mock_provider import KEY, MockProvider


@pytest.fixture
def server(monkeypatch):
    with MockProvider() as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HARNEST_MODEL_API_KEY", raising=False)
        for provider, path in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
            monkeypatch.setenv(f"{provider}_BASE_URL", server.url + path)
            monkeypatch.setenv(f"{provider}_API_KEY", KEY)
        yield server
        server.shutdown()

import pytest
from mock_provider import KEY, MockProvider

from harnest.stores import MemoryStore


@pytest.fixture(params=["memory", "directory", "sqlite"])
def store(request, tmp_path):
    stores = {"memory": MemoryStore(), "directory": tmp_path}
    return stores.get(request.param) or f"sqlite:///{tmp_path}/runs.db"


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

"""Finding backends: by entry point or by hand, and a different message for each way to fail."""

import sys

import pytest

from harnest import (
    BackendError,
    DuplicateBackendError,
    MissingFrameworkError,
    Runner,
    UnknownBackendError,
    register_backend,
)
from harnest._compiler import registry as _registry
from harnest.backend import Driver, backend_names
from harnest_conformance._tools import add, chain

GRAPH = chain({"a": add(1)})


class Plugin:
    framework = None

    def owns(self, node):
        return False

    def build(self, plan, *, colour="red"):
        return plan.name, colour

    def driver(self, plan):
        return Driver()


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    monkeypatch.setattr(_registry, "_registered", {})
    _registry._installed.cache_clear()
    yield
    _registry._installed.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a distribution of one module, which provides the backend `extra`."""
    modules = []

    def install(module, source):
        info = tmp_path / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[harnest.backends]\nextra = {module}:backend\n")
        (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        modules.append(module)

    yield install
    for module in modules:
        sys.modules.pop(module, None)


def test_a_registered_backend_builds_and_runs():
    register_backend("mine", Plugin())
    assert GRAPH.build("mine", colour="blue") == ("flow", "blue")
    assert Runner(GRAPH, "mine").run(1).output == 2


def test_an_installed_backend_is_listed_unloaded_and_loaded_when_used(install):
    install("plugin_ok", f"from {__name__} import Plugin\nbackend = Plugin()")
    assert {"adk", "extra", "langgraph", "native"} <= set(backend_names())
    assert "plugin_ok" not in sys.modules
    assert GRAPH.build("extra") == ("flow", "red")


def test_an_unknown_name():
    with pytest.raises(
        UnknownBackendError, match=r"no backend 'langraph'. Did you mean 'langgraph'"
    ):
        GRAPH.build("langraph")
    with pytest.raises(UnknownBackendError, match=r"The backends are .*'native'"):
        Runner(GRAPH, "zzz")


def test_a_name_cannot_be_registered_twice():
    register_backend("mine", Plugin())
    for name in ("mine", "native"):
        with pytest.raises(DuplicateBackendError, match=f"'{name}' exists already"):
            register_backend(name, Plugin())


def test_two_packages_that_claim_one_name_are_both_named(install):
    install("plugin_one", "")
    install("plugin_two", "")
    with pytest.raises(DuplicateBackendError) as raised:
        GRAPH.build("extra")
    assert "plugin_one" in str(raised.value)
    assert "plugin_two" in str(raised.value)
    assert Runner(GRAPH).run(1).output == 2


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import absent_framework", "needs the module 'absent_framework'"),
        (
            "from harnest.backend import require\n"
            "require('absent.inner', 'absent-kit', backend='extra')",
            "pip install absent-kit",
        ),
    ],
)
def test_a_missing_framework(install, source, words):
    install("plugin_bare", source)
    with pytest.raises(MissingFrameworkError, match=words):
        GRAPH.build("extra")


def needing(oldest, body="pass"):
    """The source of a plugin that is its own framework, at version 1.0."""
    return (
        "from harnest.backend import require\n"
        f"with require('plugin_kit', 'plugin_kit', backend='extra', oldest={oldest!r}):\n"
        f"    {body}\n"
        "from harnest_native import backend"
    )


@pytest.mark.parametrize("oldest", ["0.10", "1", "1.0.0", "1.0rc1"])
def test_a_framework_that_is_new_enough(install, oldest):
    install("plugin_kit", needing(oldest))
    assert Runner(GRAPH, "extra").run(1).output == 2


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (needing("1.0.1"), "1.0.1 or later, not 1.0. Run: pip install 'plugin_kit>=1.0.1'"),
        (needing("1", "import json.moved"), "not work with plugin_kit 1.0.*'json.moved'"),
        (needing("1", "from json import gone"), "not work with plugin_kit 1.0.*'gone'"),
    ],
    ids=["too old", "a module has moved", "a name has gone"],
)
def test_a_framework_of_the_wrong_release(install, source, words):
    install("plugin_kit", source)
    with pytest.raises(MissingFrameworkError, match=words) as raised:
        GRAPH.build("extra")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("source", "words"),
    [("1 / 0", "failed to load.*ZeroDivisionError"), ("backend = 3", "no Backend: it lacks")],
)
def test_a_broken_plugin(install, source, words):
    install("plugin_broken", source)
    with pytest.raises(BackendError, match=words):
        GRAPH.build("extra")


def test_an_unknown_option():
    register_backend("mine", Plugin())
    with pytest.raises(BackendError, match=r"no option 'color'.*Did you mean 'colour'"):
        GRAPH.build("mine", color="blue")


def test_a_driver_that_is_no_driver_is_refused_at_once():
    class Old(Plugin):
        def driver(self, plan):
            return lambda scope: scope.advance()

    register_backend("old", Old())
    with pytest.raises(BackendError, match=r"not a harnest\.backend\.Driver"):
        Runner(GRAPH, "old")


def test_a_backend_that_stops_early_is_an_error_not_a_result():
    class Idle(Driver):
        async def drive(self, execution):
            await execution.advance()

    class Lazy(Plugin):
        def driver(self, plan):
            return Idle()

    register_backend("lazy", Lazy())
    with pytest.raises(BackendError, match="work still to do"):
        _ = Runner(GRAPH, "lazy").run(1).output

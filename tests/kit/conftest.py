"""Installs the backends of kit_plugins.py, as pip would, for this process and those it starts."""

import os
from functools import partial
from pathlib import Path

import kit_plugins
import pytest
from common import run_command

from harnest._compiler.registry import _installed


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    site, everything = tmp_path_factory.mktemp("site"), vars(kit_plugins)
    names = [name for name, each in everything.items() if isinstance(each, kit_plugins.Toy)]
    lines = [
        "[harnest.backends]",
        *(f"{name} = kit_plugins:{name}" for name in names),
        "[harnest.conformance_hosts]",
        *(f"{name} = kit_plugins:{name}_hosts" for name in names if f"{name}_hosts" in everything),
    ]
    info = site / "kit_plugins-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: kit-plugins\nVersion: 1\n")
    (info / "entry_points.txt").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        for folder in (site, Path(__file__).parent):
            patch.syspath_prepend(folder)
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        _installed.cache_clear()
        yield
    _installed.cache_clear()


@pytest.fixture
def conformance(tmp_path, monkeypatch, capfd):
    """`harnest conformance` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return partial(run_command, capfd, "conformance")

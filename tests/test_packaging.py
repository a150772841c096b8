"""The wheel, built from the sdist, in an environment that has never seen the checkout.

This installs from the package index, so only `make package` runs it. The tests share the
environment, and those of the plugin come after those of the bare wheel.
"""

import json
import os
import subprocess
import sys
import tarfile
import venv
import zipfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parent.parent
PLUGIN = ROOT / "examples/harnest_pydantic_graph"
PACKAGES = [ROOT / "harnest", *ROOT.glob("backends/harnest_*"), *ROOT.glob("conformance/harnest_*")]
AGENT = """
from harnest import START, Edge, Graph

graph = Graph("shout", {"upper": str.upper}, [Edge(START, "upper")])
"""
# Installs skip compiling, so each module that is used has to be compiled once, by its first user.
UNSET = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")

pytestmark = pytest.mark.timeout(600)


def call(*command, cwd=None, status=0):
    environ = {key: value for key, value in os.environ.items() if key not in UNSET}
    done = subprocess.run(command, cwd=cwd, env=environ, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def wheel_of(project, folder):
    """`build` makes the sdist, and then the wheel from that."""
    options = "--no-isolation", "--skip-dependency-check", "--outdir", folder
    call(sys.executable, "-m", "build", *options, project)
    (wheel,) = folder.glob("*.whl")
    return wheel


@dataclass
class Environment:
    bin: Path

    def install(self, *wanted):
        pip = sys.executable, "-m", "pip", "--python", self.bin / "python"
        call(*pip, "install", "--no-compile", "--disable-pip-version-check", *wanted)

    def harnest(self, *arguments, **options):
        return call(self.bin / "harnest", *arguments, **options)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return wheel_of(ROOT, tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def bare(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    environment = Environment(folder / "bin")
    environment.install(wheel)
    return environment


@pytest.fixture(scope="module")
def with_plugin(bare, tmp_path_factory):
    bare.install(wheel_of(PLUGIN, tmp_path_factory.mktemp("dist")))
    return bare


def available(environment):
    backends = json.loads(environment.harnest("backends", "--json").stdout)
    return [backend["name"] for backend in backends if backend["available"]]


def test_the_wheel_holds_the_packages_and_nothing_else(wheel):
    sources = {
        file.relative_to(package.parent).as_posix()
        for package in PACKAGES
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    sources.add("harnest_conformance/semantics.md")  # A failed case quotes its rule.
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources
    assert {f"{package.name}/py.typed" for package in PACKAGES} <= sources


def test_the_sdist_holds_nothing_that_git_ignores(wheel):
    (sdist,) = wheel.parent.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    listing = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    assert held - set(listing.stdout.split("\0")) == {"PKG-INFO"}


def test_a_graph_runs_natively_with_no_extra(bare):
    assert available(bare) == ["native"]
    Path("agent.py").write_text(AGENT)
    assert bare.harnest("run", "agent.py", "--input", "hi").stdout == "HI\n"


@pytest.mark.parametrize(("backend", "needed"), [("adk", "google-adk"), ("langgraph", "langgraph")])
def test_a_missing_framework_is_one_line(bare, backend, needed):
    Path("agent.py").write_text(AGENT)
    (line,) = bare.harnest("run", "agent.py", "--backend", backend, status=2).stderr.splitlines()
    assert f"needs {needed}, which is not installed. Run: pip install '{needed}>=" in line


def test_the_plugin_is_found(with_plugin):
    assert available(with_plugin) == ["native", "pydantic-graph"]


def test_the_plugin_passes_the_suite(with_plugin):
    with_plugin.harnest("conformance", "pydantic-graph", "--jobs", "2", "--junit", "report.xml")
    report = ElementTree.parse("report.xml")
    subjects = {case.get("classname").partition(".")[0] for case in report.iter("testcase")}
    assert subjects == {"pydantic-graph", "pydantic-graph-hosted"}
    assert {skipped.get("type") for skipped in report.iter("skipped")} <= {"inapplicable"}


def test_the_plugins_own_tests_pass_under_plain_pytest(with_plugin):
    with_plugin.install("pytest")
    # The whole suite has just run, so its cases on joins will do here.
    pytest_ = with_plugin.bin / "pytest", "-p", "no:cacheprovider"
    printed = call(*pytest_, "-v", "-k", "test_lowering or join", PLUGIN).stdout
    assert "test_conformance[pydantic-graph" in printed

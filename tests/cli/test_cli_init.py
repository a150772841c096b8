import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

QUESTION, REPLY = "Where is order 1042?", "That order is on its way."
COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.delenv("HARNEST_MODEL", raising=False)


def python(*arguments, **options):
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def source():
    """Where the new project's requirements take Harnest from."""
    lines = Path("shop/requirements.txt").read_text().splitlines()
    needs = [Requirement(line) for line in lines if not line.startswith("#")]
    (url,) = (each.url for each in needs if each.name == "harnest")
    return url


def test_the_command_that_it_suggests_works(cli):
    Path("my agents").mkdir()
    suggested = cli("init", "my agents/shop").out.splitlines()[-1]
    assert cli(*shlex.split(suggested)[1:]).out == f"{REPLY}\n"


def test_it_is_a_sound_graph_that_needs_no_input(cli):
    cli("init", "shop")
    assert cli("check", "shop", "--strict").out == "shop: 0 problems, 0 warnings.\n"
    assert cli("run", "shop").out.startswith("Hello!")
    assert [path for path, data in everything().items() if b"@NAME@" in (data or b"")] == []


def test_it_answers_under_adk_run(cli):
    cli("init", "shop")
    shown = python("google.adk.cli", "run", ".", cwd="shop", input=f"{QUESTION}\nexit\n")
    assert f"[assistant]: {REPLY}" in shown


def test_its_tests_pass_under_any_folder_name_and_whatever_the_model(cli, monkeypatch):
    cli("init", "shop")
    clone = Path("shop").rename("shop-main")
    monkeypatch.setenv("HARNEST_MODEL", "none@http://127.0.0.1:1/v1")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    # ADK is slow to import, and has the test above. `make installs` runs all three.
    assert "2 passed, 1 deselected" in python("pytest", "-q", "-k", "not adk", cwd=clone)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("my-agent", "begins with a letter. Try my_agent."),
        ("2fast", "begins with a letter.\n"),
        ("größe", "begins with a letter.\n"),
        ("a\nb", "'a\\nb' cannot be imported"),
        ("x" * 300, "up to 64"),
        ("", "'' cannot be imported"),
        ("class", "a keyword"),
        ("user", "reserved by ADK"),
        ("email", "standard library. Choose another name, such as my_email."),
        ("test", "standard library"),
        ("pydantic", "another package"),
        ("harnest", "another package"),
        ("graph", "a module of the new project"),
        ("beside", "the module beside.py"),
        ("nowhere/shop", "Cannot write nowhere/shop: No such file or directory."),
        ("full", "full exists already"),
        ("empty", "exists already"),
        ("notes", "exists already"),
        ("dangling", "exists already"),
        (".", "exists already"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_name_is_one_line_and_changes_nothing(cli, write, name, words):
    for file in ("beside.py", "full/graph.py", "notes"):
        write(file, "# Mine.")
    os.mkdir("empty")
    os.symlink("gone", "dangling")
    before = everything()
    outcome = cli("init", name)
    assert (outcome.code, outcome.err.count("\n"), words in outcome.err) == (2, 1, True), outcome
    assert everything() == before


def test_a_full_disk_leaves_nothing(cli, monkeypatch):
    def write_text(path, text, encoding):
        if path.name == "README.md":
            raise OSError(28, "No space left on device")
        path.write_bytes(text.encode())

    monkeypatch.setattr(Path, "write_text", write_text)
    assert cli("init", "shop").err == "error: Cannot write shop: No space left on device.\n"
    assert everything() == {}


@pytest.mark.parametrize(
    ("noted", "url", "note"),
    [
        (
            {"url": "https://host/h.git", "vcs_info": {"vcs": "git", "commit_id": COMMIT}},
            f"git+https://host/h.git@{COMMIT}",
            "",
        ),
        (
            {"url": "https://host/h.zip", "subdirectory": "h"},
            "https://host/h.zip#subdirectory=h",
            "",
        ),
        ({"url": "file:///", "dir_info": {"editable": True}}, "file:///", "on this machine"),
        ({"url": "file:///gone/h.whl", "archive_info": {}}, "${HARNEST_URL}", "is not known"),
        (None, "${HARNEST_URL}", "is not known"),
    ],
)
def test_harnest_is_always_required_by_url(cli, write, monkeypatch, noted, url, note):
    write("site/harnest-1.dist-info/METADATA", "Name: harnest\nVersion: 1\n")
    if noted:
        write("site/harnest-1.dist-info/direct_url.json", json.dumps(noted))
    monkeypatch.syspath_prepend(Path("site").absolute())
    said = cli("init", "shop").err
    assert source() == url
    assert note in said if note else said == ""


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("git+ssh://git@host/h.git@v1", "git+ssh://git@host/h.git@v1"),
        ("https://host/h.git", "git+https://host/h.git"),
        ("git+https://me:${TOKEN}@host/h", "git+https://me:${TOKEN}@host/h"),
        ("git+file:///srv/h.git", "git+file://localhost/srv/h.git"),
        (".", None),
    ],
)
def test_another_source_can_be_named(cli, given, url):
    cli("init", "shop", "--harnest", given)
    assert source() == (url or Path.cwd().as_uri())


@pytest.mark.parametrize(
    "given", ["harnest", "", "git@host:h.git", "https://h/a.whl\nother", "https://me:secret@host/h"]
)
def test_a_bad_source_is_refused_and_not_shown(cli, given):
    outcome = cli("init", "shop", "--harnest", given)
    assert (outcome.code, everything()) == (2, {})
    assert "secret" not in outcome.err

"""A new store is its owner's alone, and one that has been shared stays shared."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from durable_tools import Place, approval, close
from format_1_runs import FOLDER

from harnest import Runner

LARGE = "secret " * 500
OWNER, COLLEAGUE, TEAM = 60_001, 60_002, 60_003

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="Acting as other users needs root.")


@pytest.fixture(autouse=True)
def _lax_umask():
    usual = os.umask(0)
    yield
    os.umask(usual)


def use(place, name):
    """Make every kind of file that a store has, and return its runner."""
    runner = Runner(approval(), store=place.open(sync=False))
    for session_id in (None, "s", "s", f"of {name}"):
        paused = runner.run(LARGE + name, session_id=session_id)
        runner.resume(paused.run_id, {paused.pauses[0].id: "yes"})
    assert runner.runs.prune()
    runner.submit(LARGE, run_id=name)
    assert name in [run.run_id for run in runner.list("queued")]
    return runner


def modes(*paths):
    return {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths}


def test_every_file_and_folder_of_a_new_store_is_private(place, tmp_path):
    runner = use(Place(place.kind, tmp_path / "new" / "store"), "a")
    if place.kind == "sqlite":
        assert len(list((tmp_path / "new" / "store").iterdir())) == 4
    assert modes(*tmp_path.rglob("*")) == {(True, 0o700), (False, 0o600)}
    close(runner.runs.store)


def test_a_plain_folder_that_was_made_for_the_store_opens_nothing_in_it(place):
    place.folder.mkdir(0o755)
    use(place, "a")
    assert modes(*place.folder.rglob("*")) <= {(True, 0o700), (False, 0o600)}
    assert modes(place.folder) == {(True, 0o755)}


def test_the_command_lines_store_is_private(tmp_path):
    (tmp_path / "flow.py").write_text(
        "from harnest import *\ngraph = Graph('g', {'a': str}, [Edge(START, 'a')])"
    )
    command = [sys.executable, "-B", "-m", "harnest", "run", "flow.py"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    state = tmp_path / ".state"
    assert modes(state, *state.rglob("*")) == {(True, 0o700), (False, 0o600)}


def use_as(user, place, name, resumed=None):
    with tempfile.TemporaryDirectory() as folder:  # Whatever it imports may be closed to that user.
        close(use(Place(place.kind, Path(folder)), name).runs.store)
    os.setgroups([TEAM])
    os.setgid(user)
    os.setuid(user)
    os.umask(0o077)
    runner = use(place, name)
    if resumed:
        assert runner.resume(resumed).status == "paused"
    close(runner.runs.store)


@as_root
@pytest.mark.parametrize("origin", ["first release", "this release"])
def test_a_store_that_was_shared_with_a_group_stays_so(place, origin, public_folder, processes):
    place = Place(place.kind, public_folder / "store")
    if origin == "first release":
        shutil.copytree(FOLDER / place.kind, place.folder)
    else:
        close(use(place, "first").runs.store)
    for path in [place.folder, *place.folder.rglob("*")]:
        os.chown(path, OWNER, TEAM)
        path.chmod(0o770 if path.is_dir() else 0o660)
    if place.kind == "sqlite":  # SQLite gives its log the database's mode, but not its group.
        place.folder.chmod(0o2770)
    assert processes.run(use_as, OWNER, place, "owner's") == 0
    assert processes.run(use_as, COLLEAGUE, place, "colleague's", "owner's") == 0
    assert processes.run(use_as, OWNER, place, "again", "colleague's") == 0
    assert not any(mode & 0o007 for _, mode in modes(*place.folder.rglob("*")))


@as_root
def test_root_does_not_lock_the_owner_out(place, public_folder, processes):
    os.chown(public_folder, OWNER, OWNER)
    place = Place(place.kind, public_folder / "store")
    assert processes.run(use_as, OWNER, place, "first") == 0
    close(use(place, "root's").runs.store)
    assert processes.run(use_as, OWNER, place, "again", "root's") == 0

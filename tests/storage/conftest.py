import multiprocessing
import multiprocessing.forkserver
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from common import TESTS
from durable_tools import Place

_forks = multiprocessing.get_context("forkserver")


@pytest.fixture(params=["directory", "sqlite"])
def place(request, tmp_path):
    """Somewhere on disk to keep runs."""
    return Place(request.param, tmp_path / "store")


@pytest.fixture(params=["memory", "directory", "sqlite"])
def store(request, tmp_path):
    return Place(request.param, tmp_path / "store").open(sync=False)


@pytest.fixture(scope="session")
def _fork_server():
    """One single-threaded process that has imported the frameworks, and forks all the others."""
    _forks.set_forkserver_preload(["durable_preload"])
    with pytest.MonkeyPatch.context() as patch:
        for folder in (TESTS, TESTS / "storage"):
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        multiprocessing.forkserver.ensure_running()


class Processes:
    """Starts functions in real processes, and makes the means to talk to them."""

    def __init__(self):
        self.started = []
        self.barrier, self.queue = _forks.Barrier, _forks.Queue

    def start(self, function, *arguments):
        self.started.append(process := _forks.Process(target=function, args=arguments))
        process.start()
        return process

    def run(self, function, *arguments):
        """Its exit code."""
        process = self.start(function, *arguments)
        process.join()
        return process.exitcode


@pytest.fixture
def processes(_fork_server):
    yield (processes := Processes())
    for process in processes.started:
        process.kill()
        process.join()


@pytest.fixture
def public_folder():
    """Unlike `tmp_path`, one that another user can reach."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    yield folder
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o700)
    shutil.rmtree(folder)

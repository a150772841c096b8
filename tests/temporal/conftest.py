import uuid
from contextlib import ExitStack

import pytest

from harnest import Runner
from harnest.worker import Worker

pytest.register_assert_rewrite("temporal_tools")


@pytest.fixture(scope="module")
def server():
    testing = pytest.importorskip("harnest_temporal.testing", exc_type=Exception)
    if not testing.find_program():
        pytest.skip("Temporal's command is not installed (make temporal).")
    with testing.DevServer() as server:
        yield server


@pytest.fixture
def place(server):
    """A `Runner`'s options for a task queue that no other test has."""
    return {"address": server.address, "task_queue": uuid.uuid4().hex}


@pytest.fixture
def shared(tmp_path):
    return f"sqlite:///{tmp_path}/runs.db"


@pytest.fixture(params=["alone", "shared"])
def store(request, shared):
    """Runs kept by Temporal alone, then in a shared store."""
    return shared if request.param == "shared" else None


@pytest.fixture
def serve(place):
    """Gives a `Runner` on Temporal, which a worker serves until the test ends."""
    with ExitStack() as workers:

        def serve(graph, store=None, takes_over=False, **options):
            runner = Runner(graph, "temporal", store, **place | {"patience": 90} | options)
            workers.enter_context(Worker(runner, grace=0, takes_over=takes_over).in_background())
            return runner

        yield serve

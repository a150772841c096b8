import pytest


@pytest.fixture(params=["sync", "async"])
def thread_of(request):
    """Makes a LangGraph thread that is called one way or the other."""
    from langgraph_thread import Thread

    return lambda built: Thread(built, is_sync=request.param == "sync")

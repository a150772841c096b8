import pytest
from framework_tools import TOOLS, Workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    if not (TOOLS / ".installed").exists():
        pytest.skip("The frameworks' tools are not installed. Run: make framework-tools")
    return Workspace(tmp_path_factory.mktemp("workspace"))

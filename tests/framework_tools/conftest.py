import pytest
from framework_tools import TOOLS, Workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    if not (TOOLS / ".installed").exists():
        pytest.skip("The frameworks' tools are not installed. Run: make framework-tools")
    folder = tmp_path_factory.mktemp("workspace")
    (refused := folder / "refused_hosts").touch()
    yield Workspace(folder)
    assert refused.read_text() == ""

"""Harnest on the older packages that the frameworks' tools hold it to."""

import os
import subprocess
import sys

from framework_tools import ROOT, TOOLS


def test_json_schemas_mean_the_same_beside_langgraphs_server(workspace):
    (older,) = TOOLS.glob("lib/*/site-packages/jsonschema_rs")
    (workspace.folder / older.name).symlink_to(older)
    path = os.pathsep.join(map(str, [workspace.folder, ROOT, ROOT / "backends"]))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests/model/test_json_schemas.py"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr

import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

from common import TESTS
from sample_graphs import AWKWARD, Amount

TOP, FIRST, SECOND = (
    f"pauses/deep/{node}" for node in ("top", "inner/each[0]/ask", "inner/each[1]/ask")
)


def test_pauses_outlive_the_process_with_values_of_the_same_types(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))

    def in_a_new_process(turn):
        script = Path(__file__).with_name("restarted_turn.py")
        command = [sys.executable, script, tmp_path, json.dumps(turn)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        seen = json.loads(done.stdout)
        assert seen["adk"] == seen["langgraph_sync"] == seen["langgraph_async"]
        return seen["adk"]

    assert in_a_new_process("a b") == {
        "ran": [FIRST, SECOND, "pauses/deep/plain", TOP],
        "asks": [TOP, FIRST, SECOND],
        "output": "None",
    }
    assert in_a_new_process({FIRST: "no number"}) == {"ran": [], "refused": True}
    assert in_a_new_process({SECOND: 2, TOP: False}) == {
        "ran": [],
        "asks": [FIRST],
        "output": "None",
    }
    assert in_a_new_process("1") == {"ran": ["last"], "asks": ["last"], "output": "None"}

    pauses = {"deep": {"top": False, "inner": [2, 4], "plain": "a b"}, "held": AWKWARD}
    assert in_a_new_process({"last": {"euros": "2.50"}}) == {
        "ran": [],
        "asks": [],
        "output": repr([Amount(euros=Decimal("2.50")), AWKWARD, pauses]),
    }

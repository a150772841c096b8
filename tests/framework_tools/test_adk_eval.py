"""`adk eval` gives the verdicts that it would give for ADK's own agents."""

import json

import pytest
from framework_tools import CALLS, COMPLAINT, PHOTO

pytestmark = pytest.mark.xdist_group("adk_eval")

PASSED, FAILED = 1, 2


def verdicts(folder, eval_set):
    (file,) = folder.glob(f".adk/eval_history/*_{eval_set}_*.json")
    cases = json.loads(file.read_text())["eval_case_results"]
    return {case["eval_id"]: case["final_eval_status"] for case in cases}


def case(name, calls, *parts):
    turn = {
        "user_content": {"role": "user", "parts": parts},
        "intermediate_data": {"tool_uses": [{"name": name, "args": args} for name, args in calls]},
    }
    return {"eval_id": name, "conversation": [turn]}


def test_the_help_desk_passes_its_eval_set(workspace):
    workspace.run("adk", "eval", ".", "desk", cwd=workspace.desk)
    assert verdicts(workspace.desk, "desk") == {
        "greets_with_no_tool": PASSED,
        "hands_over_from_peer_to_peer": PASSED,
        "refuses_more_than_the_price": PASSED,
    }


def test_a_new_project_passes_its_eval_set(workspace):
    shop = workspace.init("shop")
    workspace.run("adk", "eval", ".", "orders", cwd=shop)
    assert verdicts(shop, "orders") == {"looks_the_order_up": PASSED, "greets_with_no_tool": PASSED}


def test_only_the_right_trajectory_passes(workspace):
    photo = {"mime_type": "image/png", "data": PHOTO}
    parts = {"text": COMPLAINT}, {"inline_data": photo}
    transfer, find, refund = CALLS
    cases = [
        case("right", CALLS, *parts),
        case("no_tool", [], *parts),
        case("wrong_order", [transfer, refund, find], *parts),
        case("wrong_argument", [transfer, ("find_order", {"order": "A-1002"}), refund], *parts),
    ]
    folder = workspace.desk
    (folder / "paths.evalset.json").write_text(
        json.dumps({"eval_set_id": "paths", "eval_cases": cases})
    )
    (folder / "paths.json").write_text('{"criteria": {"tool_trajectory_avg_score": 1}}')
    command = "adk", "eval", ".", "paths", "--config_file_path", "paths.json"
    workspace.run(*command, cwd=folder, status=1)
    assert verdicts(folder, "paths") == {
        "right": PASSED,
        "no_tool": FAILED,
        "wrong_order": FAILED,
        "wrong_argument": FAILED,
    }

"""The five well-known workflows, on their scripts and on a model's server."""

import json
import re
import runpy
from pathlib import Path

import pytest

from harnest import Runner, SchemaError
from harnest.testing import ScriptedModel, assert_portable

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
BACKENDS = ["native", "adk", "langgraph"]
BOTTLE = "a steel water bottle"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.delenv("HARNEST_MODEL", raising=False)


def load(name):
    return runpy.run_path(str(EXAMPLES / name / "agent.py"), run_name=name)


def everywhere(name, value, **options):
    return assert_portable(load(name)["graph"], value, backends=BACKENDS, **options)


def with_script(name, monkeypatch, change):
    """The example's graph, with `change(request, reply)` in place of each reply."""
    monkeypatch.setattr(
        "harnest.testing.ScriptedModel",
        lambda script: ScriptedModel(lambda request: change(request, script(request))),
    )
    return load(name)["graph"]


@pytest.mark.parametrize("name", ["evaluator_optimiser", "approval_server", "refund"])
def test_a_forgotten_input_is_refused(name):
    with pytest.raises(SchemaError):
        Runner(load(name)["graph"]).run()


def test_the_chain_runs_to_its_end():
    result = everywhere("prompt_chain", "iced tea", state={"language": "French"})
    assert result.output == "[French] Why: iced tea. How: iced tea. When: iced tea."


def test_the_chain_stops_at_its_gate():
    result = everywhere("prompt_chain", "tea")
    assert result.output.startswith("The outline is too thin.")
    assert list(result.outputs) == ["outline", "gate"]


@pytest.mark.parametrize(
    ("request_", "node", "reply"),
    [
        ("Why was I charged twice?", "billing", "Your last invoice shows one charge of $12"),
        ("The app crashes when I log in", "technical", "Update the app"),
        ("Are you hiring?", "person", "A person will write back"),
    ],
)
def test_routing_picks_one_specialist(request_, node, reply):
    result = everywhere("routing", request_)
    assert list(result.outputs) == ["sort", node]
    assert result.output.startswith(reply)


def test_the_workers_sections_are_in_the_plans_order():
    report = everywhere("orchestrator_workers", "wind, solar and tides").output
    assert re.findall(r"## (\w+)\nHere is the case for (\w+)", report) == [
        ("Wind", "wind"),
        ("Solar", "solar"),
        ("Tides", "tides"),
    ]


def test_the_report_outlives_a_worker(monkeypatch):
    def fail_on_solar(request, reply):
        return ValueError("no") if reply == "Here is the case for solar." else reply

    graph = with_script("orchestrator_workers", monkeypatch, fail_on_solar)
    assert assert_portable(graph, "wind and solar", backends=BACKENDS).output == (
        "## Wind\nHere is the case for wind.\n\n## Solar\n(To be written.)"
    )


def test_the_optimiser_heeds_both_evaluators():
    result = everywhere("evaluator_optimiser", BOTTLE)
    assert result.messages[1] == "Use at most 80 characters. Do not say 'best'."
    assert result.output == {"draft": f"Meet {BOTTLE}, made to last.", "notes": []}


def test_the_optimiser_gives_up_after_three_drafts():
    result = everywhere("evaluator_optimiser", "the best bottle")
    assert result.output["notes"] == ["Do not say 'best'."]
    assert sum("made to last" in message for message in result.messages) == 3


@pytest.mark.parametrize(
    ("claim", "answers", "output"),
    [
        ("Lunch, 12", [], "Paid 12."),
        ("Train, 180", ["yes"], "Paid 180."),
        ("Yacht, 90000", [{"no": {"reason": "Too big."}}], "Refused: Too big."),
    ],
)
def test_a_large_claim_needs_approval(claim, answers, output):
    assert everywhere("approval_server", claim, answers=answers).output == output


@pytest.mark.parametrize(
    ("name", "replies", "output"),
    [
        ("prompt_chain", [{"points": ["a", "b", "c"]}, "Text.", "Ein Text."], "Ein Text."),
        ("routing", [{"value": "technical"}, "Restart it."], "Restart it."),
        ("orchestrator_workers", [{"sections": [{"title": "A", "brief": "a"}]}, "B."], "## A\nB."),
        ("evaluator_optimiser", ["Good.", {"notes": []}], {"draft": "Good.", "notes": []}),
        ("approval_server", [{"purpose": "tea", "amount": 3}], "Paid 3."),
        ("research_team", ["Nothing to research."], "Nothing to research."),
    ],
)
def test_one_setting_brings_in_a_real_model(name, replies, output, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/agent")
    from mock_provider import MockProvider, Stream

    with MockProvider() as provider:
        texts = [reply if isinstance(reply, str) else json.dumps(reply) for reply in replies]
        provider.replies = [Stream((text,)) for text in texts]
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HARNEST_MODEL", f"m@{provider.url}/v1")
        try:
            assert Runner(load(name)["graph"]).run("anything").output == output
        finally:
            provider.shutdown()
    assert len(provider.bodies) == len(replies)


def test_the_index_lists_every_example_and_its_links_lead_somewhere():
    index = (EXAMPLES / "README.md").read_text()
    folders = {path.parent.name for path in EXAMPLES.glob("[a-z]*/[a-z]*.*")}
    assert set(re.findall(r"^\| \[(\w+)\]", index, re.MULTILINE)) == folders
    links = re.findall(r"\]\(([^)#]+)", index)
    assert [link for link in links if not (EXAMPLES / link).exists()] == []

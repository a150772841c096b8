"""Understanding an agent in Studio: its drawing, its chat and its model calls, in a browser."""

import shutil
from base64 import b64encode
from pathlib import Path

import pytest
from programs import CASHIER

expect = pytest.importorskip("playwright.sync_api").expect

pytestmark = pytest.mark.xdist_group("studio")

EXAMPLES = Path(__file__).parents[2] / "examples"
PHOTO = EXAMPLES / "help_desk/mug.png"
BROKEN = "The mug of order A-1001 came broken"
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"

ITEMS = """
from harnest import *

def check(number, context):
    if number == context.state.get("bad", 38):
        raise ValueError("It is bad.")
    return number

graph = Graph("many", {"each": Map(check, max_concurrency=1)}, [Edge(START, "each")])
"""

LONG_FORM = """
from harnest import *

fields = {f"field_{n}": {"type": "string"} for n in range(12)}
ask = lambda _: Pause("Fill this in. " * 40, schema={"type": "object", "properties": fields})
graph = Graph("form", {"ask": ask}, [Edge(START, "ask")])
"""


@pytest.fixture
def example(studio):
    def open_example(name):
        """Under another name, as other tests import the example itself."""
        shutil.copytree(EXAMPLES / name, studio.folder / f"my_{name}")
        return studio.post("graph/open", id=f"my_{name}/agent.py")["id"]

    return open_example


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def part(page, name):
    return page.get_by_role("region", name=name, exact=True)


def say(page, text, reply):
    """With the keyboard alone, so the box has to have the focus already."""
    page.keyboard.insert_text(text)
    expect(page.get_by_role("button", name="Send message")).to_be_enabled()
    page.keyboard.press("Enter")
    # A streamed reply may be on the page before the stored calls that came ahead of it.
    expect(page.locator(".chat-message:not(.live-line) .chat-bubble").last).to_contain_text(reply)


def test_a_conversation_is_drawn_as_it_was_written(page, visit, example):
    visit("graph", example("support_chat"))
    kinds = ["DefaultNode", "SubagentNode", "WarmEndNode", "KnowledgeBaseNode", "HandoffNode"]
    expect(page.locator(".graph-node small")).to_have_text(kinds)
    expect(page.locator(".graph-node", has_text="global")).to_contain_text(["policy", "human"])
    order, done = "the user asks about an order or a refund", "the user needs nothing more"
    policy = "the user asks a general question about shipping or the warranty"
    conditions = [
        order,
        done,
        "otherwise",
        done,
        order,
        policy,
        "the user asks to talk to a person",
    ]
    labels = page.locator(".graph-label")
    expect(labels).to_have_text(conditions)
    assert labels.evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")

    press(page, "orders")
    about = page.get_by_role("complementary", name="About orders")
    for text in ("Help with the user's order.", "scripted", "find_order", "refund needs approval"):
        expect(about).to_contain_text(text)
    press(page, "Helpers")
    expect(page.locator(".graph-node.helper")).to_contain_text(["_jump"])


def test_a_conversation_goes_on_in_its_chat(page, visit, studio, example):
    visit("run", studio.run(example("support_chat"), "Where is A-1001?")["run_id"])
    page.get_by_label("Message", exact=True).focus()
    say(page, "How long does shipping take?", "Orders ship within")
    say(page, f"Let me talk to a person {MARKUP}", "I am passing you to a person")
    say(page, "Hello?", "A person has this conversation now")  # This one is a new run.
    users = page.locator(".chat-message[data-role=user]")
    expect(users).to_contain_text(["Where is A-1001?", "shipping", MARKUP, "Hello?"])
    expect(page.get_by_label("Message", exact=True)).to_be_focused()

    page.go_back()
    steps = page.get_by_role("list", name="Steps")
    expect(steps.locator("strong")).to_have_text(
        ["triage", "orders", "orders", "policy", "orders", "orders", "human"]
    )
    expect(steps).to_contain_text("To policy. The user said 'shipping'.")
    expect(page.locator(".run")).not_to_contain_text("Your reply?")
    expect(page.locator(".run")).not_to_contain_text("has_acted")
    press(page, "Show 3 helper steps")
    expect(steps.get_by_role("button", name="_jump")).to_have_count(3)


def test_a_compared_conversation_asks_with_its_last_reply(page, visit, studio, example):
    source, backends = example("support_chat"), ["native", "langgraph"]
    id = studio.post("comparison/start", source=source, input="Hi", backends=backends)["id"]
    visit("compare", source, id=id)
    reply = studio.run(source, "Hi")["messages"][-1]["json"]
    expect(part(part(page, "native"), "Question")).to_contain_text(reply)
    expect(part(page, "native")).not_to_contain_text("conversation_position")


def test_a_documents_run_has_its_branches_and_its_values_as_written(page, visit, studio):
    studio.write("a.yaml", (EXAMPLES.parent / "tests/document/commented.yaml").read_text())
    visit("run", studio.run("a.yaml", "tea")["run_id"], step=2)
    branches = page.locator(".graph-label", has_text="accepted")
    expect(branches).to_have_text("accepted eq true or score gte 9")
    expect(part(page, "Input")).to_have_text("Inputtea")
    expect(part(page, "Output")).to_have_text("Outputdraft 1")


def test_the_help_desks_wrong_answer_can_be_explained(page, visit, example):
    visit("start", example("help_desk"))
    expect(page.locator(".graph-label")).to_have_text(["hand-off"] * 3)
    page.get_by_label("Input", exact=True).fill(BROKEN)
    page.locator("input[type=file]").set_input_files(PHOTO)
    press(page, "Start run")
    expect(page.get_by_role("img", name="mug.png")).to_be_visible()
    expect(page.get_by_text("Handed the chat to returns")).to_be_visible()

    form = page.locator(".chat-step", has_text="needs approval").get_by_role("form")
    expect(form).to_have_accessible_name("Question from returns/refund")
    form.get_by_role("radio", name="edit").check()
    expect(form.get_by_label("order")).to_have_value("A-1001")
    form.get_by_label("amount").fill("9")
    press(page, "Send answer")
    expect(page.get_by_role("group", name="Call of refund")).to_contain_text("edited")
    page.get_by_label("Message", exact=True).focus()
    say(page, "When does my teapot arrive?", "Your mug is delivered.")

    # The model looked up the only order that it had been told of.
    lookup = page.locator(".chat-message", has_text='find_order(order="A-1001")')
    lookup.last.get_by_role("button", name="Why this?").click()
    expect(part(page, "Instruction")).to_contain_text("Tell the customer where an order is.")
    expect(part(page, "Model's reply")).to_contain_text('find_order(order="A-1001")')
    expect(part(page, "Tools offered")).to_contain_text("Look up an order by its number")
    expect(part(page, "Task")).to_contain_text("in, 1 out")
    page.get_by_role("button", name="earlier messages").click()
    for text in (BROKEN, "mug.png", "When does my teapot arrive?"):
        expect(part(page, "Messages sent")).to_contain_text(text)
    expect(part(page, "Messages sent")).not_to_contain_text("A-1002")

    lookup.first.get_by_role("button", name="Why this?").click()
    expect(page.get_by_role("link", name="an earlier turn")).to_be_visible()
    expect(part(page, "Instruction")).to_contain_text("Refund goods that came damaged")


def test_a_run_is_shown_in_its_authors_terms_without_its_code(serve, studio, example):
    photo = {"name": "a.png", "media_type": "image/png", "data": b64encode(b"pixels").decode()}
    run = studio.run(example("help_desk"), BROKEN, attachments=[photo])["run_id"]
    later = serve()
    nodes = later.get("run/drawing", run=run)["graphs"][0]["nodes"]
    drawn = [(each["label"], each["kind"]) for each in nodes[1:] if not each["helper"]]
    assert drawn == [("front_desk", "agent"), ("returns", "agent"), ("shipping", "agent")]
    steps = later.get("run/steps", run=run, within="3.0")["steps"]
    assert [each["title"] for each in steps] == ["model", "find_order", "model", "refund"]
    first = later.get("run/chat", run=run)["messages"][0]
    assert later.get("run/file", run=run, message=first["id"], index=0) == photo["data"]
    assert later.refused("GET", "run/file", run=run, message=first["id"], index=1)["status"] == 404


@pytest.mark.parametrize("others", [0, 60])
def test_a_later_server_leads_every_reply_of_a_chat_to_its_task(serve, studio, example, others):
    first = studio.run(example("help_desk"), "Where is order A-1001? " + "Please. " * 500)["run_id"]
    studio.open_python("many.py", ITEMS)
    for _ in range(others):
        studio.run("many.py", [])
    second = studio.post("run/say", run=first, text="And where is order A-1002?")["run_id"]
    studio.settled(second)
    messages = serve().get("run/chat", run=second)["messages"]
    replies = [each for each in messages if each["role"] == "assistant"]
    assert [each.get("run") for each in replies] == [first] * 3 + [second] * 2


def test_a_long_runs_first_reply_leads_to_its_task(serve, studio):
    code = """
    from harnest import *
    ask = lambda _: Pause("Go on? " * 500, schema={"type": "string"})
    greet = lambda _: Event(list(range(600)), message="Hello")
    nodes = {"ask": ask, "greet": greet, "each": Map(lambda number: number)}
    graph = Graph("long", nodes, [Edge(START, "ask"), Edge("ask", "greet"), Edge("greet", "each")])
    """
    studio.open_python("long.py", code)
    run = studio.run("long.py", "Hi")
    studio.post("run/resume", run=run["run_id"], answers={run["pauses"][0]["id"]: "Yes"})
    assert studio.settled(run["run_id"])["status"] == "completed"
    last = serve().get("run/chat", run=run["run_id"])["messages"][-1]
    assert (last["text"]["json"], last["task"]) == ("Hello", "2.0")


def test_a_documents_tools_are_named_without_being_imported(studio):
    studio.write("gadgets.py", "raise SystemExit('It was imported.')")
    text = """
    agents: {clerk: {model: "openai:gpt-5", instruction: "Do {{ iteration }}.", tools: [weigh]}}
    tools: {weigh: "gadgets:weigh"}
    nodes: [{id: a, kind: begin}, {id: my-clerk, kind: agent, agent_id: clerk}, {id: z, kind: end}]
    edges: [{from_node: a, to_node: my-clerk}, {from_node: my-clerk, to_node: z}]
    """
    studio.write("desk.yaml", text)
    node = studio.get("graph", id="desk.yaml")["drawing"]["graphs"][0]["nodes"][2]
    about = node["details"]
    assert (node["label"], about["prompt"], about["model"]) == (
        "my-clerk",
        "Do {{ iteration }}.",
        "gpt-5",
    )
    assert [each["name"] for each in about["tools"]] == ["weigh"]


def test_a_linked_node_has_its_class_and_its_prompt(studio):
    code = """
    from harnest.linked import LLMNode, to_graph
    graph = to_graph(LLMNode("openai:gpt-5", "Sum up {text}.", "gist"))
    """
    node = studio.open_python("gist.py", code)["drawing"]["graphs"][0]["nodes"][1]
    assert (node["title"], node["details"]["prompt"]) == ("LLMNode", "Sum up {text}.")
    assert node["details"]["model"] == "gpt-5"


def test_a_run_in_no_session_hands_its_chat_to_the_next(studio):
    code = """
    from harnest import *
    count = lambda _, context: Event(f"{len(context.transcript)} so far", state_delta={"n": 1})
    graph = Graph("count", {"count": count}, [Edge(START, "count")])
    """
    studio.open_python("count.py", code)
    first = studio.run("count.py", "One")
    second = studio.settled(studio.post("run/say", run=first["run_id"], text="Two")["run_id"])
    assert (first["session_id"], second["output"]["json"]) == (None, "3 so far")
    page = studio.get("run/chat", run=second["run_id"], limit=3)
    assert [each["text"]["json"] for each in page["messages"]] == ["1 so far", "Two", "3 so far"]
    assert page["has_earlier"]
    bad = {"name": "a", "media_type": "nonsense", "data": ""}
    refusal = studio.refused("POST", "run/say", run=first["run_id"], text="?", attachments=[bad])
    assert "media_type" in refusal["message"]


def test_a_map_has_its_true_total_however_often_it_is_resumed(page, visit, studio):
    studio.open_python("many.py", ITEMS)
    run = studio.run("many.py", list(range(60)))["run_id"]
    for _ in range(2):
        studio.post("run/resume", run=run)
        studio.settled(run)
    visit("run", run)
    expect(page.locator(".graph-node-badge")).to_have_text("38 of 60")
    visit("run", run, **{"in": "1.0"}, task="1.0.1.38")
    expect(page.get_by_role("heading", name="60 items")).to_be_visible()
    expect(page.locator(".run-steps")).to_contain_text("38 of 60 done")
    expect(page.get_by_role("button", name="failed 1")).to_be_visible()
    expect(part(page, "Task")).to_contain_text("Run 3 times")


def test_the_answer_form_stays_on_screen_in_a_narrow_window(page, visit, studio):
    studio.open_python("form.py", LONG_FORM)
    run = studio.run("form.py", "Hi")["run_id"]
    for view, width in (("graph", 900), ("graph", 560), ("chat", 560)):
        page.set_viewport_size({"width": width, "height": 600})
        visit("run", run, view=view)
        expect(page.get_by_role("tab", selected=True)).to_have_text(view.title())
        expect(page.get_by_role("button", name="Send answer")).to_be_in_viewport(ratio=1)


def test_an_imported_task_shows_its_question_and_no_record_of_the_importers(studio):
    studio.open_python("till.py", CASHIER)
    run = studio.run("till.py", "Pay 5")["run_id"]
    steps = studio.get("run/steps", run=run)["steps"]
    assert [each["title"] for each in steps] == ["model", "HumanInTheLoopMiddleware.after_model"]
    task = studio.get("run/task", run=run, task=steps[-1]["tasks"][0]["id"])
    assert task["pause"]["prompt"]["json"].startswith("Allow pay(to='Sam', amount=5)?")
    assert (task["input"], task["output"]) == (None, None)

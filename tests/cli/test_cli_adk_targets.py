"""An ADK agent, or the folder that holds one, as a target."""

import os

import pytest
from programs import ECHO_MODEL

from harnest._compiler.importing import original_of
from harnest._tooling.targets import load_target

pytestmark = pytest.mark.filterwarnings("ignore:.*is deprecated:DeprecationWarning")

TEAM = "team = SequentialAgent(name='team', sub_agents=[one := echo('one'), two := echo('two')])\n"
NAMED_BY_ENV = ECHO_MODEL + "root_agent = echo(os.environ.get('WORD', 'unset'))"


def name_of(cli, target):
    outcome = cli("check", target, "--json")
    assert outcome.code == 0, outcome
    return outcome.json["graph"]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (TEAM, "team"),
        (TEAM + "root_agent = team\nspare = echo('spare')", "team"),
        (TEAM + "app = App(name='team', root_agent=team)", "team"),
        ("aide = echo('aide')\nboss = echo('boss', tools=[AgentTool(aide)])", "boss"),
        ("step = echo('step')\nflow = Workflow(name='flow', edges=[('START', step)])", "flow"),
    ],
    ids=["sub-agents", "root_agent", "app", "tool", "workflow"],
)
def test_the_main_export_is_the_agent_that_no_other_holds(cli, put, source, name):
    imports = "from google.adk.tools import AgentTool\nfrom google.adk.workflow import Workflow\n"
    assert name_of(cli, put("desk.py", ECHO_MODEL + imports + source)) == name


def test_an_app_comes_before_its_root_agent(put, forget_imports):
    put(
        "desk/agent.py",
        ECHO_MODEL + TEAM + "root_agent = team\napp = App(name='a', root_agent=team)",
    )
    assert type(original_of(load_target("desk").graph).program).__name__ == "App"


def test_the_package_comes_before_its_agent_module_and_that_before_the_config(cli, put):
    put("desk/root_agent.yaml", "name: configured\nmodel: gemini-2.5-flash\ninstruction: Help.\n")
    put("desk/__init__.py")
    assert name_of(cli, "desk") == "configured"
    put("desk/agent.py", ECHO_MODEL + "root_agent = echo('in_module')")
    put("desk/__init__.py", "from . import agent")
    assert name_of(cli, "desk") == "in_module"
    put("desk/__init__.py", "from .agent import echo\nroot_agent = echo('in_package')")
    assert name_of(cli, "desk") == "in_package"
    assert name_of(cli, "desk/root_agent.yaml") == "configured"


def test_a_config_finds_its_sub_agents_its_code_and_its_env(cli, put):
    put("agents/desk/.env", "WORD=coded")
    put("agents/desk/parts.py", NAMED_BY_ENV.replace("root_agent", "part"))
    fields = "name: desk\nagent_class: SequentialAgent\nsub_agents:\n  - code: desk.parts.part\n"
    put("agents/desk/root_agent.yaml", fields)
    assert cli("run", "agents/desk", "-i", "Hi").out == "coded heard Hi\n"


def test_a_bad_config_is_named(cli, put):
    outcome = cli("check", put("desk/root_agent.yaml", "name: desk\nagent_class: Missing\n"))
    assert outcome.code == 2
    assert "desk/root_agent.yaml failed to load" in outcome.err


def test_a_graph_document_may_have_the_configs_name(cli, put):
    nodes = "nodes:\n- {id: a, kind: begin}\n- {id: z, kind: end}\n"
    put("root_agent.yaml", "id: ours\n" + nodes + "edges:\n- {from_node: a, to_node: z}\n")
    assert name_of(cli, "root_agent.yaml") == "ours"


@pytest.mark.parametrize(
    ("env_file", "exported", "name"),
    [
        ("agents/desk/.env", {}, "filed"),
        ("agents/.env", {}, "filed"),
        ("agents/desk/.env", {"WORD": "exported"}, "exported"),
        ("agents/desk/.env", {"ADK_DISABLE_LOAD_DOTENV": "1"}, "unset"),
    ],
)
@pytest.mark.parametrize("target", ["agents/desk", "agents/desk/agent.py"])
def test_the_env_file_is_read_as_adk_reads_it(cli, put, target, env_file, exported, name):
    put(".env", "WORD=farther")
    put(env_file, "WORD=filed")
    put("agents/desk/agent.py", "from .parts import root_agent")
    put("agents/desk/parts.py", NAMED_BY_ENV)
    os.environ.update(exported)
    assert name_of(cli, target) == name


def test_no_env_file_is_read_for_a_graph_of_harnests(cli, put, write):
    put("desk/.env", "WORD=filed")
    put("desk/agent.py", "from .flow import graph as root_agent")
    write("desk/flow.py", "import os\ngraph = chain(os.environ.get('WORD', 'unset'), a=str)")
    assert name_of(cli, "desk") == "unset"


def test_it_chats_and_is_compared_and_drawn(cli, put):
    put("desk/agent.py", ECHO_MODEL + TEAM + "root_agent = team")
    assert cli("chat", "desk", stdin=b"Hi\n").out == "one heard Hi\ntwo heard Hi\n"
    assert cli("run", "desk", "-i", "Hi").out == "one heard Hi\ntwo heard Hi\n"
    compared = cli("compare", "desk", "-i", "Hi", "-b", "native", "-b", "langgraph", "--json").json
    assert compared["agree"]
    assert compared["results"]["original"]["output"] == "two heard Hi"
    drawing = cli("draw", "desk").out
    assert '"one"' in drawing
    assert '"two"' in drawing


def test_a_workflow_is_answered_in_a_chat_and_compared_through_its_request(cli, put):
    source = """
from google.adk.events import RequestInput
from google.adk.workflow import Workflow
def ask(node_input): yield RequestInput(message="Sure?")
def note(node_input): return f"got {node_input}"
flow = Workflow(name="flow", edges=[("START", ask, note)])
"""
    chat = cli("chat", put("flow.py", source), stdin=b"Hi\nyes\n")
    assert (chat.out, "ask asks: Sure?" in chat.err) == ("got yes\n", True)
    compared = cli("compare", "flow.py", "-i", "Hi", "--answer", "yes", "-b", "native", "-b", "adk")
    assert "The original and 2 backends agree (native, adk)." in compared.out


def test_check_names_each_agent_that_is_not_portable(cli, put):
    source = """
from google.adk.agents import BaseAgent
from google.adk.tools import google_search
class Custom(BaseAgent): pass
parts = [Custom(name="custom"), echo("finder", tools=[google_search])]
root_agent = SequentialAgent(name="team", sub_agents=parts)
"""
    outcome = cli("check", put("desk/agent.py", ECHO_MODEL + source), "--json")
    assert outcome.code == 1
    nodes = [each["node"].rpartition("/")[2] for each in outcome.json["not_portable"]]
    assert nodes == ["custom", "finder"]

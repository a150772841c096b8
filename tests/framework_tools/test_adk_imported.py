"""An unchanged LangChain agent under `adk api_server`, which is also what `adk web` talks to."""

import shutil
from pathlib import Path

import pytest
from framework_tools import http_client
from servers import free_port
from test_adk_api_server import Chat, outline, parts_of

pytestmark = pytest.mark.xdist_group("adk_imported")

AGENT = """
from harnest import import_graph

from .langchain_agents import Shop

root_agent = import_graph(Shop().asking()).build("adk")
"""


def test_a_chat_with_an_approval(workspace):
    (folder := workspace.agents / "shop").mkdir()
    (folder / "agent.py").write_text(AGENT)
    shutil.copy(Path(__file__).parents[1] / "langchain_agents.py", folder)
    command = ("adk", "api_server", "--no-reload", "agents")
    server = workspace.serve(*command, port=free_port(), ready="/list-apps")
    with server as url, http_client(url) as client:
        chat = Chat(client, "shop")
        asked = chat.send({"text": "refund A1"})
        done = chat.confirm(asked, confirmed=True)
        assert outline([*asked, *done]) == [
            ("shop", "functionCall", "refund"),
            ("shop", "functionCall", "adk_request_confirmation"),
            ("shop", "functionResponse", "refund"),
            ("shop", "text", "Done: Refunded A1."),
        ]
        assert "".join(parts_of(done, "text", partial=True)) == "Done: Refunded A1."
        chat.send({"text": "refund B2"})
        assert parts_of(chat.send({"text": "yes"}), "text") == ["Done: Refunded B2."]
        assert parts_of(chat.session["events"], "text") == [
            *("refund A1", "Done: Refunded A1."),
            *("refund B2", "yes", "Done: Refunded B2."),
        ]

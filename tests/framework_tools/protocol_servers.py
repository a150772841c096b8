"""The help desk behind the frameworks' A2A and AG-UI servers. It takes uvicorn's host and port."""

from argparse import ArgumentParser

import uvicorn
from ag_ui_adk import ADKAgent, add_adk_fastapi_endpoint
from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.apps import App, ResumabilityConfig
from help_desk.agent import graph
from langgraph.checkpoint.memory import InMemorySaver

parser = ArgumentParser()
parser.add_argument("--host")
parser.add_argument("--port", type=int)
address = vars(parser.parse_args())

ag_ui = FastAPI()
resumable = ResumabilityConfig(is_resumable=True)
adk_app = App(name="help_desk", root_agent=graph.build("adk"), resumability_config=resumable)
on_adk = ADKAgent.from_app(adk_app, user_id="sam", emit_interrupt_outcome=True)
add_adk_fastapi_endpoint(ag_ui, on_adk, "/adk")

built = graph.build("langgraph", checkpointer=InMemorySaver())
on_langgraph = LangGraphAgent(name="help_desk", graph=built, emit_interrupt_outcome=True)
add_langgraph_fastapi_endpoint(ag_ui, on_langgraph, "/langgraph")

app = to_a2a(graph.build("adk"), **address)
app.mount("/ag-ui", ag_ui)
uvicorn.run(app, **address)

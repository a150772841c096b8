"""From an ADK program to its graph."""

from google.adk.agents import BaseAgent
from google.adk.apps import App
from google.adk.workflow import BaseNode

from harnest import Graph, NotPortableError
from harnest_adk._importing import agents, workflows
from harnest_adk._importing.program import Program, Site, app_of
from harnest_adk._importing.refusals import refusals


def import_graph(program: App | BaseNode) -> Graph:
    app = app_of(program)
    root, site = app.root_agent, Site(Program(app))
    assert root
    if problems := [*dict.fromkeys(refusals(app))]:
        raise NotPortableError(
            f"{type(root).__name__} {root.name!r} cannot be imported:", problems=problems
        )
    if isinstance(root, BaseAgent):
        return agents.root_shape(root, site).graph(is_session=True)
    return workflows.root_shape(root, site).graph(is_session=True)

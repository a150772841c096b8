"""The graphs whose runs are in `format_1/adk_unfinished.db.xz`. Their shapes may not change."""

import operator
from types import SimpleNamespace

from common import chain
from google.adk.events import RequestInput
from google.adk.workflow import START as ADK_START
from google.adk.workflow import BaseNode, Workflow

from harnest import START, Edge, Event, Graph, Join


def shipping(calls, trouble=None):
    """`ship` awaits `trouble`, once `load` has been committed and beside `bill`."""

    def load(text, context):
        calls.append("load")
        return Event(state_delta={"log": [text], text: context.key.rpartition(":")[0]})

    def bill(text):
        calls.append("bill")
        return Event(state_delta={"log": ["billed"]})

    async def ship(text, context):
        calls.append("ship")
        if trouble:
            await trouble()
        return context.key == f"{context.state[text]}:2.1"

    def report(both, context):
        return [both["ship"], context.state["log"], sorted(context.state)]

    nodes = {"load": load, "bill": bill, "ship": ship, "both": Join(), "report": report}
    edges = [Edge(START, "load"), Edge("load", "bill"), Edge("load", "ship")]
    edges += [Edge("bill", "both"), Edge("ship", "both"), Edge("both", "report")]
    return Graph("shipping", nodes, edges, reducers={"log": operator.add})


class Ask(BaseNode):
    async def _run_impl(self, *, ctx, node_input):
        yield RequestInput(interrupt_id=self.name, payload={"node": self.name})


def confirming(calls):
    """Waits in one of ADK's own nodes."""
    return chain(load=lambda text: calls.append("load"), ask=Ask(name="ask"), shout=str.upper)


def inside_a_workflow(calls):
    """A hand-written workflow that waits after two built ones, of which one has no output."""
    quiet = chain("quiet", load=lambda text: calls.append("quiet")).build("adk")
    loud = chain("loud", load=lambda text: calls.append("loud") or "loaded").build("adk")
    workflow = Workflow(name="outer", edges=[(ADK_START, quiet, loud, Ask(name="ask"))])
    return SimpleNamespace(build=lambda backend: workflow)

"""What becomes of the output with which a tool ends its agent."""

import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel
from tool_calls import calling

from harnest import Event, Runner
from harnest.agent import Agent, ReplyError, tool
from harnest.testing import ToolCall, assert_portable


class Score(BaseModel):
    points: int


def direct(result):
    return StructuredTool.from_function(
        lambda: result, name="end", description="End.", return_direct=True
    )


def routed(result, route="out"):
    return tool(lambda: Event(result, route), name="end")


def ended_by(given, **options):
    return Agent("a", calling(ToolCall("end")), tools=[given], output_key="kept", **options)


@pytest.mark.parametrize("make", [direct, routed])
@pytest.mark.parametrize("result", [{"points": 3}, '{"points": 3}'])
def test_it_is_read_by_the_schema_and_written_to_the_key(make, result):
    run = assert_portable(ended_by(make(result), output_schema=Score).to_graph(), "Go.")
    assert (run.output, run.state) == (Score(points=3), {"kept": Score(points=3)})


def test_without_a_schema_it_is_written_as_it_is():
    assert Runner(ended_by(direct("Done."))).run("Go.").state == {"kept": "Done."}


@pytest.mark.parametrize("given", [direct("many"), routed({"points": "x"}), routed(None, ())])
def test_one_that_does_not_fit_fails_the_agent(given):
    run = Runner(ended_by(given, output_schema=Score)).run("Go.")
    assert isinstance(run.error.__cause__, ReplyError) and run.state == {}
    assert "Tool 'end' ended agent 'a'" in str(run.error)


def test_a_route_with_no_output_is_no_answer():
    run = Runner(ended_by(routed(None), output_schema=Score)).run("Go.")
    assert (run.output, run.state) == ("Go.", {})

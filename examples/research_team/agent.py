"""A supervisor sends out researchers, who work at the same time, and writes up what they find.

    harnest run examples/research_team --input "Compare wind, solar and tidal power"

A researcher is an agent that is used as a tool. Each of its model calls and tool calls is saved,
so after a crash `harnest runs resume` repeats none that had finished.

It runs offline, on a script. For a real model, set HARNEST_MODEL to a name such as openai:gpt-5.
"""

import json
import os
import re

from pydantic import BaseModel, Field

from harnest import ToolCall
from harnest.agent import Agent, ModelRequest
from harnest.testing import ScriptedModel

LIBRARY = {
    "Wind in winter": "Turbines yield most in the months when homes need most.",
    "Solar at noon": "Panels are cheap to build, but need storage for the evening.",
    "Tidal timetables": "Tides are known years ahead, but few coasts suit a barrage.",
}


class Assignment(BaseModel):
    topic: str = Field(description="One narrow topic, in a word or two.")


class Finding(BaseModel):
    topic: str
    summary: str
    source: str | None = Field(description="The title of the article, if there is one.")


def search(word: str) -> list[str]:
    """List the articles that have this word in their title."""
    return [title for title in LIBRARY if word.lower() in title.lower().split()]


def read(title: str) -> str:
    """Read an article."""
    return LIBRARY[title]


def supervise(request: ModelRequest):
    if not request.results:
        topics = re.split(r",\s*|\s+and\s+", request.input.removeprefix("Compare "))
        return [ToolCall("researcher", topic=topic.removesuffix(" power")) for topic in topics]
    findings = [Finding.model_validate_json(result.text) for result in request.results]
    return "\n".join(f"- {f.topic}: {f.summary} [{f.source or 'no source'}]" for f in findings)


def research(request: ModelRequest):
    topic = Assignment.model_validate_json(request.input).topic
    results = {each.tool: each.text for each in request.messages if each.role == "tool"}
    if "search" not in results:
        return ToolCall("search", word=topic)
    if not (titles := json.loads(results["search"])):
        return Finding(topic=topic, summary="The library has nothing on this.", source=None)
    if "read" not in results:
        return ToolCall("read", title=titles[0])
    return Finding(topic=topic, summary=results["read"], source=titles[0])


model = os.environ.get("HARNEST_MODEL")

# As a tool, its parameters are its input schema. It sees its assignment, and not the user's chat.
researcher = Agent(
    "researcher",
    model or ScriptedModel(research),
    "Search the library, read what you find, and sum it up in one sentence. Invent nothing.",
    description="Researches one topic in the library.",
    tools=[search, read],
    input_schema=Assignment,
    output_schema=Finding,
)

supervisor = Agent(
    "supervisor",
    model or ScriptedModel(supervise),
    "Send out a researcher for each topic, all in one turn. Then list the findings, with sources.",
    tools=[researcher],
    input_schema=str,
)

graph = supervisor.to_graph()

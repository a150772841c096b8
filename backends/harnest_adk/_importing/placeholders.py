"""The keys that one branch of a `ParallelAgent` sets as it begins, for another's instruction.

ADK begins each branch in turn, on one state, so such a `{key}` is filled whatever the timing. Here
each branch has the state of its step, and the model would be sent an instruction without the value.
"""

import re
from collections.abc import Iterable, Iterator

from google.adk.agents import BaseAgent, LlmAgent, ParallelAgent
from google.adk.apps import App

from harnest_adk._importing import inspecting
from harnest_adk._importing.inspecting import StateUse

_PLACEHOLDER = re.compile(r"(?<![${\\])\{+\s*([\w:]+)\??\s*\}")


def missed(writer: BaseAgent, keys: Iterable[str], app: App) -> Iterator[str]:
    """Why not to import, if the `before_agent_callback` of `writer` sets those keys."""
    for key in keys:
        for reader in _beside(writer, app):
            if key in _keys_read(reader):
                yield (
                    f"sets {key!r} in a before_agent_callback, and the instruction of "
                    f"{reader.name!r}, in a parallel branch, reads it. Set it before the branches "
                    "begin, as in the ParallelAgent's own callback."
                )


def _beside(writer: BaseAgent, app: App) -> Iterator[BaseAgent]:
    """The agents in the branches that begin with its own, and do not wait for that to end."""
    branch = writer
    while (parent := branch.parent_agent) and not isinstance(parent, LlmAgent):
        at = [each is branch for each in parent.sub_agents].index(True)
        if isinstance(parent, ParallelAgent):
            turns = [inspecting.state_use(e, app) is StateUse.READS for e in parent.sub_agents]
            for index, other in enumerate(parent.sub_agents):
                if index < at or (index > at and not (turns[at] and turns[index])):
                    yield from _all_of(other)
        elif at:
            return
        branch = parent


def _all_of(agent: BaseAgent) -> Iterator[BaseAgent]:
    yield agent
    for each in agent.sub_agents:
        yield from _all_of(each)


def _keys_read(agent: BaseAgent) -> set[str]:
    given = agent.instruction if isinstance(agent, LlmAgent) else ""
    if isinstance(given, str):
        return {*_PLACEHOLDER.findall(given)}
    texts = inspecting.strings_in(given)
    return {key for text in texts for key in (text, *_PLACEHOLDER.findall(text))}

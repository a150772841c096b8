"""One thread of a compiled graph, called through LangGraph's sync or async methods."""

import asyncio

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from harnest import Graph


def asked(result):
    """By node, the id of each interrupt."""
    return {each.value["node"]: each.id for each in result["__interrupt__"]}


class Thread:
    def __init__(self, built, is_sync=True):
        if isinstance(built, Graph):
            built = built.build("langgraph", checkpointer=InMemorySaver())
        self.built, self.is_sync = built, is_sync
        self.config = {"configurable": {"thread_id": "t"}}

    def call(self, given, config=None, **options):
        config = {**self.config, **(config or {})}
        if self.is_sync:
            return self.built.invoke(given, config, **options)
        return asyncio.run(self.built.ainvoke(given, config, **options))

    def stream(self, given, **options):
        async def collect():
            return [chunk async for chunk in self.built.astream(given, self.config, **options)]

        if self.is_sync:
            return list(self.built.stream(given, self.config, **options))
        return asyncio.run(collect())

    def run(self, value, **keys):
        return self.call({"value": value, **keys})

    def say(self, text):
        return self.call({"messages": [("user", text)]})

    def answer(self, resume):
        return self.call(Command(resume=resume))

    @property
    def snapshot(self):
        return self.built.get_state(self.config)

    @property
    def open_interrupts(self):
        """The ids that LangGraph itself takes to be unanswered."""
        return {each.id for each in self.snapshot.interrupts}

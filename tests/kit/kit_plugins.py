"""Backends and subjects as a stranger might write them, some of them wrong. See conftest.py."""

import asyncio
import ctypes
import os
import threading
from dataclasses import dataclass, replace

from harnest import Runner, UnsupportedError
from harnest.backend import Capabilities, Driver
from harnest_conformance import Session, UnderRunner


@dataclass
class Gathering(Driver):
    first: object = None

    async def drive(self, execution):
        if self.first:
            await self.first()
        while tasks := await execution.advance():
            await asyncio.gather(*(execution.run(task, self) for task in tasks))


class OneStep(Driver):
    async def drive(self, execution):
        await asyncio.gather(*(execution.run(task, self) for task in await execution.advance()))
        await execution.advance()


@dataclass
class Toy:
    name: str
    capabilities: Capabilities | None = None
    framework: str | None = "networkx"

    def owns(self, node):
        return False

    def build(self, plan):
        return Runner(plan, self.name)

    def driver(self, plan, *, first=None):
        return Gathering(first)


class Coy(Toy):
    """Cannot run nested graphs, and does not declare it."""

    def driver(self, plan):
        if len(list(plan.walk())) > 1:
            raise UnsupportedError("No nesting here.", capability="nested_graphs")
        return Gathering()


class Lazy(Toy):
    """Stops after one step."""

    def driver(self, plan):
        return OneStep()


@dataclass
class Garbling(Session):
    session: Session

    async def run(self, *arguments, **options):
        print("garbling <&> \x1b")
        return replace(await self.session.run(*arguments, **options), value={"garbled": 0})

    async def answer(self, *arguments, **options):
        return await self.session.answer(*arguments, **options)


class Garbled(UnderRunner):
    """Every run has the wrong output."""

    def open_session(self, folder):
        return Garbling(super().open_session(folder))


class Hosted(UnderRunner):
    offers = frozenset({"hosted"})


async def wait_for_ever():
    await asyncio.Event().wait()


async def block_the_loop():
    threading.Event().wait()


async def keep_the_interpreter():
    ctypes.PyDLL(None).sleep(600)


async def crash():
    print("last words", flush=True)
    os._exit(7)


def doing(first, timeout=None):
    return UnderRunner("spoilt", name=first.__name__, options={"first": first}, timeout=timeout)


JOIN = "a_joins_output_is_in_the_order_of_edges"
MAP = "a_map_runs_a_callable_an_agent_a_graph_a_node_or_a_map"
STORED = "a_used_run_id_is_refused"

toy = Toy("toy", Capabilities(1, {"maps": "It has no | *fan-out*."}))
toy_hosts = [
    UnderRunner("toy"),
    Garbled("toy", name="toy garbled"),
    Garbled("toy", name="toy-known", known_failures={JOIN: "It garbles."}),
    Hosted("toy", name="toy-hosted"),
]
spoilt = Toy("spoilt")
spoilt_hosts = [
    *(doing(first, 0.2) for first in (wait_for_ever, block_the_loop, keep_the_interpreter)),
    doing(crash),
    UnderRunner("spoilt", name="sound"),
]
plain = Toy("plain", framework=None)
coy = Coy("coy")
lazy = Lazy("lazy")
strays = Toy("strays")
strays_hosts = [UnderRunner("plain")]
twins = Toy("twins")
twins_hosts = [UnderRunner("twins"), UnderRunner("twins")]
stale = Toy("stale")
stale_hosts = [UnderRunner("stale", known_failures={JOIN[:-1]: "It was renamed."})]

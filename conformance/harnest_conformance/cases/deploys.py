"""V5: a class changes between one call and the next."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from types import ModuleType
from typing import Any

from pydantic import create_model

from harnest import Event, GraphContext, Pause, UnreadableValueError
from harnest_conformance import Subject, case
from harnest_conformance._tools import chain, failure, give


class _Module:
    """Holds one class, `Thing`, which each deploy replaces."""

    def __init__(self) -> None:
        self.name = f"deployed_{os.urandom(4).hex()}"
        self.thing: Any = None

    def deploy_model(self, **fields: Any) -> None:
        self._deploy(create_model("Thing", __module__=self.name, **fields))

    def deploy_enum(self, **members: str) -> None:
        make: Any = Enum
        self._deploy(make("Thing", members, module=self.name))

    def _deploy(self, cls: type) -> None:
        sys.modules[self.name] = ModuleType(self.name)
        self.thing = vars(sys.modules[self.name])["Thing"] = cls


@contextmanager
def _module() -> Iterator[_Module]:
    module = _Module()
    try:
        yield module
    finally:
        sys.modules.pop(module.name, None)


@case("V5")
async def a_waiting_value_arrives_as_the_new_class_validates_it(subject: Subject) -> None:
    with _module() as module:
        module.deploy_model(qty=(str, ...))
        nodes = {
            "make": lambda _: Event(one := module.thing(qty="3"), state_delta={"kept": one}),
            "ask": give(Pause("?", choices=["go"])),
            "use": lambda v, context: [v.qty * 2, v.fee, context.state["kept"].qty],
        }
        async with subject.conversation(chain(nodes)) as talk:
            (pause,) = (await talk.run()).pauses
            module.deploy_model(qty=(int, ...), fee=(int, 5))
            assert (await talk.answer({pause.id: "go"})).output == [6, 5, 3]


@case("V5")
async def a_renamed_field_is_refused_and_not_given_its_default(subject: Subject) -> None:
    with _module() as module:
        module.deploy_model(amount=(int, 0))
        nodes = {
            "make": lambda _: module.thing(amount=250),
            "ask": lambda value: Pause(value, choices=["go"]),
            "use": lambda value: value.cents,
        }
        async with subject.conversation(chain(nodes)) as talk:
            (pause,) = (await talk.run()).pauses
            module.deploy_model(cents=(int, 0))
            seen = await talk.answer({pause.id: "go"})
    assert failure(seen, UnreadableValueError, "Thing", "'amount'", "'cents'").node == "use"


def _billing(module: _Module) -> Any:
    async def node(text: str, context: GraphContext) -> Any:
        if text == "sign up":
            return Event("ok", state_delta={"plan": module.thing("free")})
        return context.state["plan"].name if text == "bill" else "hi"

    return chain({"node": node})


@case("V5", "T6")
async def a_renamed_member_in_a_sessions_state_is_found_by_its_value(subject: Subject) -> None:
    with _module() as module:
        module.deploy_enum(FREE="free", PRO="pro")
        async with subject.conversation(_billing(module)) as talk:
            await talk.run("sign up")
            module.deploy_enum(BASIC="free", PRO="pro")
            assert (await talk.run("bill")).output == "BASIC"


@case("V5", "T6")
async def an_unreadable_key_fails_only_its_readers_and_is_kept(subject: Subject) -> None:
    with _module() as module:
        module.deploy_enum(FREE="free", PRO="pro")
        async with subject.conversation(_billing(module)) as talk:
            await talk.run("sign up")
            module.deploy_enum(PRO="pro")
            assert (await talk.run("hello")).output == "hi"
            failure(await talk.run("bill"), UnreadableValueError, "Thing", "FREE")
            assert (await talk.run("hello")).output == "hi"
            module.deploy_enum(FREE="free")
            assert (await talk.run("bill")).output == "FREE"


@case("V5", "T6")
async def an_unreadable_key_can_be_overwritten(subject: Subject) -> None:
    with _module() as module:
        module.deploy_enum(FREE="free")
        async with subject.conversation(_billing(module)) as talk:
            await talk.run("sign up")
            module.deploy_enum(PRO="pro")
            assert (await talk.run("bill", state={"plan": module.thing.PRO})).output == "PRO"

"""V6: the hidden parts of a value are not shown, and are not lost."""

from typing import Any

from pydantic import BaseModel, Field

from harnest import Event, GraphContext, Map, NodeError, Pause
from harnest_conformance import Subject, case
from harnest_conformance._tools import chain, failure, give, same


class Login(BaseModel):
    name: str
    token: str = Field(exclude=True)
    _card: str = ""


def _login() -> Login:
    login = Login(name="ada", token="the token")
    login._card = "the card"
    return login


@case("V6", "V1", "H3")
async def hidden_parts_outlast_a_pause_and_a_turn(subject: Subject) -> None:
    async def first(value: Any, context: GraphContext) -> Event:
        if value == "again":
            return Event([context.state["login"]])
        return Event([_login()], state_delta={"login": _login()})

    nodes = {
        "first": first,
        "ask": give(Pause("?", choices=["go"])),
        "use": lambda v, context: [v == [_login()], context.state["login"] == _login()],
    }
    async with subject.conversation(chain(nodes)) as talk:
        for text in ("hello", "again"):
            (pause,) = (await talk.run(text)).pauses
            assert (await talk.answer({pause.id: "go"})).output == [True, True]


@case("V6")
async def an_error_does_not_quote_hidden_parts(subject: Subject) -> None:
    seen = await subject.run(chain({"login": give(_login()), "each": Map(same)}))
    assert "the token" not in str(failure(seen, NodeError, "Login"))


@case("V6", "E2")
async def an_error_does_not_quote_credentials(subject: Subject) -> None:
    def fetch(host: str) -> None:
        url = f"https://ann:secret@{host}/bot1:a2b3c4/orders?page=2&api_key=secret"
        raise OSError(f"401 for {url} and {deps['token']}")

    deps = {"token": "open sesame"}
    masked = "401 for https://***@shop.test/***/orders?page=2&api_key=*** and ***"
    each = Map(fetch, on_error="collect")
    nodes = {"hosts": give(["shop.test"]), "each": each, "read": lambda found: found[0].message}
    assert (await subject.run(chain(nodes), deps=deps)).output == masked
    graph = chain({"host": give("shop.test"), "fetch": fetch})
    failure(await subject.run(graph, deps=deps), NodeError, masked)

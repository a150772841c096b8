"""V6: excluded fields, private attributes and secrets are shown nowhere."""

import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated

import pytest
from common import chain, run_command
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    SecretStr,
    field_serializer,
    model_serializer,
)
from pydantic.dataclasses import dataclass as checked

from harnest import Event, Pause, Runner, register_type
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall, assert_portable

SECRET = "hunter2"


class User(BaseModel):
    name: str = "ada"
    token: str = Field(SECRET, exclude=True)
    _card: str = SECRET


class Masked(BaseModel):
    card: str = SECRET
    pin: Annotated[str, PlainSerializer(len)] = SECRET

    @field_serializer("card")
    def last_digit(self, card):
        return f"*{card[-1]}"


class Summarised(BaseModel):
    key: str = SECRET

    @model_serializer
    def summary(self):
        return "a key"


class Public(BaseModel):
    name: str = "ada"


class Internal(Public):
    password: str = SECRET


class Team(BaseModel):
    members: list[Public]


@checked
class Checked:
    name: str = "ada"
    token: str = Field(SECRET, exclude=True)


@dataclass
class Holder:
    user: User

    def __post_init__(self):
        self._key = SECRET


class Table:
    def __repr__(self):
        return SECRET


class Report(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    table: Table


class Password(SecretStr):
    pass


register_type(Table, lambda table: {"rows": [1, 2]}, lambda rows: Table())
register_type(Password, Password.get_secret_value, Password)

SHOWN = {
    "user": (User(), {"name": "ada"}),
    "masked": (Masked(), {"card": "*2", "pin": 7}),
    "summarised": (Summarised(), "a key"),
    "subclass": (Team(members=[Internal()]), {"members": [{"name": "ada"}]}),
    "checked": (Checked(), {"name": "ada"}),
    "holder": (Holder(User()), {"user": {"name": "ada"}}),
    "table": (Table(), {"rows": [1, 2]}),
    "report": (Report(table=Table()), {"table": {"rows": [1, 2]}}),
    "password": (Password(SECRET), "**********"),
}
VALUES = {name: value for name, (value, _) in SHOWN.items()}
DUMPS = {name: dump for name, (_, dump) in SHOWN.items()}

graph = chain(
    login=lambda _: Event(VALUES, state_delta=VALUES),
    ask=lambda values: Pause(values, choices=["go"]),
    use=lambda values: values,
)


def test_the_command_line_shows_the_dump_with_or_without_the_classes(tmp_path, capfd):
    runner = Runner(graph, store=tmp_path)
    runner.resume("r", {runner.run(run_id="r").pauses[0].id: "go"})
    show = ["runs", "show", "r", "--store", str(tmp_path)]
    alone = subprocess.check_output([sys.executable, "-m", "harnest", *show, "--json"], text=True)
    for out in (alone, run_command(capfd, *show, "--json").out):
        assert SECRET not in out
        assert json.loads(out)["output"] == json.loads(out)["state"] == DUMPS
    assert SECRET not in run_command(capfd, *show).out


def test_a_model_is_given_the_dump_of_its_input_and_of_a_tools_result():
    def look_up():
        return VALUES

    model = ScriptedModel(lambda request: "done" if request.results else ToolCall("look_up"))
    Runner(Agent("a", model, tools=[look_up])).run(VALUES)
    last = model.requests[-1]
    assert json.loads(last.input) == json.loads(last.results[0].text) == DUMPS


@pytest.mark.parametrize(
    "template",
    [
        *("{{ x }}", "{{ [x] }}", "{{ x | tojson }}", "{{ x ~ '' }}", "{{ x | string }}"),
        *("{{ x | lower }}", "{{ [x] | join }}", "{{ [x] | map('trim') | first }}"),
        *("{{ '%s' % x }}", "{{ '%r' | format(x) }}", "{{ '{}'.format([x]) }}"),
    ],
)
@pytest.mark.parametrize("name", ["user", "holder", "table"])
def test_a_template_prints_the_dump(template, name):
    model = ScriptedModel(lambda request: "ok")
    Runner(Agent("a", model, template)).run("hi", state={"x": VALUES[name]})
    assert model.requests[0].instruction.strip("[]") == json.dumps(DUMPS[name])


def test_a_template_still_reads_a_field_that_it_names():
    model = ScriptedModel(lambda request: "ok")
    template = "{{ x.token }} {{ '{0.name}'.format(x) }} {{ [x] | join(attribute='name') }}"
    Runner(Agent("a", model, template)).run("hi", state={"x": User()})
    assert model.requests[0].instruction == f"{SECRET} ada ada"


def test_a_comparison_does_not_quote_a_hidden_difference():
    tokens = iter([f"{SECRET}a", f"{SECRET}b"])
    with pytest.raises(AssertionError, match="differ in output") as raised:
        assert_portable(
            chain(login=lambda _: User(token=next(tokens))), None, backends=["native", "langgraph"]
        )
    assert SECRET not in str(raised.value)

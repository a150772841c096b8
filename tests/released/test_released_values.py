"""Values that commit 7567da2 stored, which have no signatures, meet classes that have changed."""

import shutil
import subprocess
import sys

import pytest
import released_graphs
from common import chain, run_command
from pydantic import Field, create_model
from released_hosts import FOLDER

from harnest import Runner, Runs, UnreadableValueError


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(FOLDER / "directory", tmp_path / "runs")


def read(store, monkeypatch, **fields):
    """The account in the session `profile`, with these as its class's fields."""
    changed = create_model("Account", __module__="released_graphs", **fields)
    monkeypatch.setattr(released_graphs, "Account", changed)
    look = chain(look=lambda _, context: vars(context.state["customer"]["account"]))
    return Runner(look, store=store).run(session_id="profile").output


def test_a_field_whose_type_has_changed_is_validated(store, monkeypatch):
    found = read(store, monkeypatch, holder=(bytes, ...), token=(str, ""), plan=(str, "free"))
    assert found == {"holder": b"Ada", "token": "excluded-token", "plan": "free"}
    with pytest.raises(UnreadableValueError, match=r"Account\.holder"):
        read(store, monkeypatch, holder=(int, ...), token=(str, ""))


def test_a_renamed_field_needs_an_alias(store, monkeypatch):
    with pytest.raises(UnreadableValueError, match="lost 'holder' and gained 'name'"):
        read(store, monkeypatch, name=(str, ""), token=(str, ""))
    assert read(store, monkeypatch, name=(str, Field("", alias="holder"))) == {"name": "Ada"}


def test_a_generic_model_is_read_where_nothing_has_parametrised_it(store, tmp_path):
    source = (FOLDER.parent / "released_graphs.py").read_text(encoding="utf-8")
    classes = source.partition("def customer")[0].replace("ItemPage = Page[Item]", "")
    classes = classes.replace("from common import chain", "")
    (tmp_path / "released_graphs.py").write_text(classes, encoding="utf-8")
    program = (
        "import harnest, released_graphs\n"
        "(run,) = harnest.Runs('runs').list(session_id='profile')\n"
        "print(type(run.state['customer']['page']).__name__)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed == "Page[Item]\n"


def test_a_loaded_class_hides_its_excluded_fields(store, capfd):
    (run,) = Runs(store).summaries(session_id="profile")
    shown = run_command(capfd, "runs", "show", run.run_id, "--store", str(store), "--json").out
    assert "Ada" in shown
    assert "excluded-token" not in shown
    assert "_visits" not in shown

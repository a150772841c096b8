"""A model call at which commit 7567da2 failed is made again as it was."""

import lzma

import pytest
from released_askers import knowledge, linked
from released_hosts import FOLDER

from harnest import Runner
from harnest.testing import ScriptedModel


@pytest.mark.parametrize(
    ("make", "instruction", "prompt"),
    [(linked, "Be brief.", "Sum up the tale."), (knowledge, "open for thirty days.", "Refunds?")],
)
def test_its_stored_prompt_is_sent_once(tmp_path, make, instruction, prompt):
    file, model = tmp_path / "runs.db", ScriptedModel(["Noted."])
    file.write_bytes(lzma.decompress((FOLDER / "failed_calls.db.xz").read_bytes()))
    result = Runner(make(model), store=f"sqlite:///{file}").resume(make.__name__)
    (request,) = model.requests
    assert result.error is None and instruction in request.instruction
    assert [each.text for each in request.messages] == [prompt]

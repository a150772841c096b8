"""The plugins that come with ADK, over a built agent and over an `LlmAgent` (H7)."""

import pytest
from adk_twins import (
    PAYS,
    Desk,
    call,
    confirm,
    on_both_sides,
)
from google.adk.artifacts import InMemoryArtifactService
from google.adk.plugins import LoggingPlugin, ReflectAndRetryToolPlugin
from google.adk.plugins._reflect_retry_model_plugin import ReflectAndRetryModelPlugin
from google.adk.plugins._tool_call_integrity_plugin import ToolCallIntegrityPlugin
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.adk.plugins.global_instruction_plugin import GlobalInstructionPlugin
from google.adk.plugins.save_files_as_artifacts_plugin import SaveFilesAsArtifactsPlugin
from google.genai import types


@on_both_sides
def test_adks_logging_plugin(side, capsys):
    Desk(side, PAYS, LoggingPlugin()).say("Pay")
    printed = capsys.readouterr().out
    for line in ("Agent Name: clerk", "Model: scripted", "Tool Name: pay", "{'paid': 9}"):
        assert line in printed


@on_both_sides
def test_adks_global_instruction_and_context_filter(side):
    plugins = GlobalInstructionPlugin("Be brief."), ContextFilterPlugin(num_invocations_to_keep=2)
    chat = Desk(side, ["1", *PAYS, "3"], *plugins)
    for said in ("One", "Two", "Three"):
        chat.say(said)
    assert chat.model.requests[-1].config.system_instruction.startswith("Be brief.\n\nHelp.")
    assert chat.model.texts == ["Two", "Done.", "Three"]
    assert "paid" in chat.model.results


@on_both_sides
@pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")
def test_adks_reflect_and_retry(side):
    plugins = ReflectAndRetryToolPlugin(max_retries=1), ReflectAndRetryModelPlugin()
    chat = Desk(side, [[call("pay", amount=-1)]] * 2, *plugins)
    with pytest.raises(RuntimeError, match="negative"):
        chat.say("Pay")
    assert "reflection_guidance" in chat.model.results


@on_both_sides
@pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")
def test_adks_tool_call_integrity(side):
    chat = Desk(side, PAYS, ToolCallIntegrityPlugin(b"key"), approval=True)
    confirm(chat, chat.say("Pay"))
    assert chat.paid == [9]


@on_both_sides
def test_adks_save_files_as_artifacts(side):
    services = {"artifact_service": InMemoryArtifactService()}
    chat = Desk(side, ["Seen."], SaveFilesAsArtifactsPlugin(), **services)
    file = types.Blob(data=b"png", mime_type="image/png", display_name="a.png")
    turn = chat.send(types.Content(role="user", parts=[types.Part(inline_data=file)]))
    assert chat.model.texts == ['[Uploaded Artifact: "a.png"]']
    assert {"a.png": 0} in [event.actions.artifact_delta for event in turn.events]

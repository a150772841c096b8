"""Attachments as each real model class sends them (M4), seen by the mock server."""

import json
from base64 import b64encode

import pytest
from mock_provider import Stream
from real_models import ALL, Asker, model_at

from harnest import Attachment, ChatMessage, ToolCall
from harnest._model.calls import ToolSpec
from harnest.agent import ModelError

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated by its provider")

PHOTO = Attachment(b"a photo's bytes", media_type="image/png", name="dent.png")
PDF = Attachment(b"%PDF with pages", media_type="application/pdf")
VOICE = Attachment(b"RIFF of a voice", media_type="audio/x-wav")
LOOK = {"look": ToolSpec("look", "Look.", {"type": "object", "properties": {}})}


@pytest.fixture(params=ALL)
def label(request):
    return request.param


@pytest.fixture
def ask(server, label):
    server.replies = [Stream(("Seen",))]
    return Asker(model_at(server, label))


def from_user(*files, text=""):
    return [ChatMessage("user", text, attachments=files)]


def from_tool(*files, text="", failed=False):
    calls = tuple(ToolCall.of("look", {}, id) for id in ("first", "second"))
    return [
        ChatMessage("user", "hi"),
        ChatMessage("assistant", calls=calls),
        ChatMessage("tool", text, tool="look", failed=failed, call_id="first", attachments=files),
        ChatMessage("tool", "nothing more", tool="look", call_id="second"),
    ]


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from objects_in(inner)


def has_media(body, label, file):
    """Whether `body` holds `file` in the form that the provider documents."""
    kind, data = file.media_type.replace("x-", ""), b64encode(file.data).decode()
    uri = f"data:{kind};base64,{data}"
    source = {"type": "base64", "media_type": kind, "data": data}
    forms = {
        ("chat", PHOTO): [{"image_url": {"url": uri}}],
        ("chat", PDF): [{"file_data": uri}],
        ("chat", VOICE): [{"input_audio": {"data": data, "format": "wav"}}],
        ("responses", PHOTO): [{"type": "input_image", "image_url": uri}],
        ("responses", PDF): [{"type": "input_file", "file_data": uri}],
        ("anthropic", PHOTO): [{"type": "image", "source": source}],
        ("anthropic", PDF): [{"type": "document", "source": source}],
        ("gemini", file): [{"data": data, key: kind} for key in ("mimeType", "mime_type")],
    }[label.partition(":")[2], file]
    return any(form.items() <= each.items() for each in objects_in(body) for form in forms)


def refusal(server, ask, messages):
    before = len(server.bodies)
    with pytest.raises(ModelError) as caught:
        ask(*messages, tools=LOOK)
    assert (type(caught.value), len(server.bodies)) == (ModelError, before)
    return str(caught.value)


def test_an_image_or_a_pdf_is_media_from_the_user_and_from_a_tool(server, ask, label):
    # ADK's chat class has only images, and LiteLLM would first upload a PDF.
    files = (PHOTO,) if label in ("adk:chat", "litellm:chat") else (PHOTO, PDF)
    for messages in (
        from_user(*files),
        from_tool(*files, text="the result"),
        from_tool(*files, failed=True),
        [ChatMessage("assistant", attachments=files)],
    ):
        ask(*messages, tools=LOOK)
        sent = json.dumps(server.bodies[-1])
        assert all(has_media(server.bodies[-1], label, file) for file in files), sent
        assert all(text in sent for text in ("dent.png", *(each.text for each in messages)))
    if label.endswith("chat"):  # Nothing may come between calls and their results.
        roles = [message["role"] for message in server.bodies[1]["messages"]]
        assert roles == ["user", "assistant", "tool", "tool", "user"]


def test_text_files_are_text_everywhere(server, ask):
    kinds = ["text/plain", "text/csv", "text/markdown", "application/json"]
    files = [Attachment(f"\ufeffin {kind}".encode(), media_type=kind, name="n") for kind in kinds]
    for messages in (from_user(*files), from_tool(*files)):
        ask(*messages, tools=LOOK)
        sent = json.dumps(server.bodies[-1])
        assert (all(f"in {kind}" in sent for kind in kinds), "ufeff" in sent) == (True, False)


def test_a_text_file_is_framed_with_its_name_and_read_in_its_charset(server):
    server.replies = [Stream(("Read",))]
    file = Attachment("déjà".encode("cp1252"), media_type="Text/CSV; charset=cp1252", name='"a"')
    Asker(f"m@{server.url}")(*from_user(file, text="Read it."))
    framed = 'Read it.\n\n<file name="&quot;a&quot;" type="text/csv">\ndéjà\n</file>'
    assert server.bodies[0]["messages"] == [{"role": "user", "content": framed}]


def test_a_file_that_cannot_be_read_is_refused_before_any_request(server, ask, label):
    unreadable = {
        Attachment(b"PK", media_type="application/zip", name="a.zip"): "'a.zip' (application/zip)",
        Attachment(b"", media_type="image/png"): "is empty",
        Attachment(b"\xff", media_type="text/csv"): "not utf-8 text",
    }
    if not label.endswith(("gemini", "litellm:chat")):
        unreadable[Attachment(b"film", media_type="video/mp4")] = "cannot read"
    if label.endswith("anthropic"):
        unreadable[VOICE] = "cannot read"
    for file, words in unreadable.items():
        assert words in refusal(server, ask, from_user(file))
        assert words in refusal(server, ask, from_tool(file))


@pytest.mark.parametrize("label", [each for each in ALL if each.endswith("gemini")])
def test_gemini_takes_a_recording_and_reads_googles_own_urls(server, ask, label):
    url = "https://generativelanguage.googleapis.com/v1beta/files/abc"
    ask(*from_tool(VOICE, Attachment(url=url, media_type="video/mp4")), tools=LOOK)
    assert has_media(server.bodies[0], label, VOICE)
    assert any(url in (o.get("fileUri"), o.get("file_uri")) for o in objects_in(server.bodies[0]))


def test_openais_chat_protocol_takes_a_recording(server):
    server.replies = [Stream(("Heard",))]
    Asker(f"m@{server.url}")(*from_user(VOICE))
    assert has_media(server.bodies[0], ":chat", VOICE)


PASSED_ON = {
    "pydantic-ai:responses": ["image/png", "application/pdf", "text/plain"],
    "pydantic-ai:anthropic": ["image/png", "application/pdf"],
    "pydantic-ai:gemini": [],
    "langchain:anthropic": ["image/png", "application/pdf"],
    "langchain:gemini": [],
    "adk:anthropic": [],
    "adk:gemini": ["image/png", "application/pdf", "audio/wav", "video/mp4"],
}
"""The others pass on only an image's url."""


@pytest.fixture
def any_download_arrives(monkeypatch):
    """pydantic-ai downloads nothing from loopback, where the test could then not count it."""
    from pydantic_ai import models

    async def download(url, **_):
        return await real(url, allow_local=True)

    real = models.safe_download
    monkeypatch.setattr(models, "safe_download", download)


@pytest.mark.usefixtures("any_download_arrives")
def test_a_url_is_passed_on_or_refused_and_never_fetched(server, ask, label):
    url = f"{server.url}/file?sig=SIGNED"
    for kind in ["image/png", "application/pdf", "text/plain", "audio/wav", "video/mp4"]:
        file = Attachment(url=url, media_type=kind)
        for messages in (from_user(file), from_tool(file)):
            if kind in PASSED_ON.get(label, ["image/png"]):
                ask(*messages, tools=LOOK)
                assert any(url in each.values() for each in objects_in(server.bodies[-1])), kind
            else:
                assert "SIGNED" not in refusal(server, ask, messages)
    assert server.downloads == []


@pytest.mark.usefixtures("any_download_arrives")
def test_without_the_check_pydantic_ai_would_fetch_it(server, monkeypatch):
    monkeypatch.setattr("harnest.agent._models.provider_files._passes_url", lambda *_: True)
    server.replies = [Stream(("Seen",))]
    file = Attachment(url=f"{server.url}/a.pdf", media_type="application/pdf")
    Asker(model_at(server, "pydantic-ai:chat"))(*from_user(file))
    assert server.downloads == ["/a.pdf"]


def test_a_fallback_model_takes_only_what_each_of_its_models_can(server):
    from pydantic_ai.models.fallback import FallbackModel

    server.replies = [Stream(("Seen",))]
    ask = Asker(
        FallbackModel(model_at(server, "pydantic-ai:gemini"), "anthropic:claude-sonnet-4-5")
    )
    ask(*from_tool(PHOTO), tools=LOOK)
    assert has_media(server.bodies[0], ":gemini", PHOTO)
    assert "'claude-sonnet-4-5' cannot read" in refusal(server, ask, from_tool(VOICE))

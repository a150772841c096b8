"""What every client does with attachments (M4): text files become text, and the rest are media."""

import re
from collections.abc import Collection
from dataclasses import replace
from html import escape
from typing import Literal, TypeAlias
from urllib.parse import urlsplit

from harnest._model.attachments import MAX_ATTACHMENT_BYTES, Attachment
from harnest._model.chat import ChatMessage, with_native
from harnest.agent._errors import ModelError

Kind: TypeAlias = Literal["image", "audio", "video", "pdf", "other"]

MEDIA: tuple[Kind, ...] = ("image", "audio", "video", "pdf")

_TEXT = re.compile(
    r"text/.+|.+\+(json|xml|yaml)|application/(x-)?(csv|javascript|jsonl?|ndjson|sql|toml|xml|yaml)"
)
_CHARSET = re.compile(r";\s*charset=\"?([\w.-]+)", re.IGNORECASE)
_SPELLINGS = {
    "image/jpg": "image/jpeg",
    "audio/mp3": "audio/mpeg",
    "audio/wave": "audio/wav",
    "audio/x-wav": "audio/wav",
}
_AT_GOOGLE = ("https://generativelanguage.googleapis.com/v1beta/files/", "gs://")
_YOUTUBE = ("youtu.be", "youtube.com", "www.youtube.com", "m.youtube.com")


def media_type_of(file: Attachment) -> str:
    """Without parameters, and spelt as providers list it."""
    bare = file.media_type.partition(";")[0].strip().lower()
    return _SPELLINGS.get(bare, bare)


def kind_of(file: Attachment) -> Kind:
    media_type = media_type_of(file)
    found = (kind for kind in MEDIA if media_type.startswith(f"{kind}/"))
    return "pdf" if media_type == "application/pdf" else next(found, "other")


def is_on_the_web(file: Attachment) -> bool:
    return (file.url or "").startswith(("http://", "https://"))


def is_at_google(file: Attachment) -> bool:
    """Whether its url is one that Gemini reads from Google's own services."""
    url = file.url or ""
    is_youtube = kind_of(file) == "video" and urlsplit(url).hostname in _YOUTUBE
    return is_youtube or url.startswith(_AT_GOOGLE)


def check_file(model_name: str, file: Attachment, kinds: Collection[Kind], *, by_url: bool) -> None:
    """Raise unless the model takes `file`. `by_url` is whether it would be given the url itself."""
    if kind_of(file) not in kinds:
        raise unreadable(model_name, file)
    if file.url is not None and not by_url:
        raise ModelError(
            f"Model {model_name!r} cannot be given {_described(file)} by its url, and Harnest "
            "fetches none. Attach its data."
        )
    if file.data == b"":
        raise ModelError(f"Model {model_name!r} cannot read {_described(file)}, which is empty.")


def generated_file(content: bytes | str, media_type: str | None) -> Attachment:
    """A file in a model's reply, from its data or its url."""
    data, url = (None, content) if isinstance(content, str) else (content, None)
    if len(data or b"") > MAX_ATTACHMENT_BYTES:
        raise ModelError(
            f"The model generated a file of {len(content):,} bytes; the limit is "
            f"{MAX_ATTACHMENT_BYTES:,}. Ask for a smaller one."
        )
    return Attachment(data, url=url, media_type=media_type or "application/octet-stream")


def unreadable(model_name: str, file: Attachment) -> ModelError:
    return ModelError(
        f"Model {model_name!r} cannot read {_described(file)}. Convert it, or use another model."
    )


def _described(file: Attachment) -> str:
    """Never with its url, which may be signed."""
    name = f"the attachment {file.name!r}" if file.name else "an attachment"
    return f"{name} ({media_type_of(file)})"


def with_files_in_text(message: ChatMessage) -> ChatMessage:
    """`message` with its text files, and the names of its other files, written into its text."""
    if not message.attachments:
        return message
    texts, media = [message.text], []
    for file in message.attachments:
        if file.data is not None and _TEXT.fullmatch(media_type_of(file)):
            name = f' name="{escape(file.name)}"' if file.name else ""
            texts.append(f'<file{name} type="{media_type_of(file)}">\n{_decoded(file)}\n</file>')
        else:
            media.append(file)
    if any(file.name for file in media):  # Most protocols have no place for an image's name.
        texts.append(f"Attached: {', '.join(file.name or '(no name)' for file in media)}")
    changed = replace(message, text="\n\n".join(filter(None, texts)), attachments=tuple(media))
    return with_native(changed, message.native)


def _decoded(file: Attachment) -> str:
    named = _CHARSET.search(file.media_type)
    charset = named[1] if named else "utf-8"
    try:
        return (file.data or b"").decode(charset).removeprefix("\ufeff")
    except (LookupError, UnicodeError):
        raise ModelError(
            f"No model can read {_described(file)}, which is not {charset} text. Name its "
            f"encoding, as in media_type='{media_type_of(file)}; charset=cp1252'."
        ) from None

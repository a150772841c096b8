"""Files as data (M4)."""

import mimetypes
import os
import re
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Self

from harnest._support.wording import brief

MAX_ATTACHMENT_BYTES = 20 * 2**20

_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(\s*;.*)?", re.ASCII)


@dataclass(frozen=True, repr=False)
class Attachment:
    """An image, a recording, a document or any other file, for a model to read.

    Args:
        data: Its bytes, 20 MiB at most.
        url: Instead of `data`, where the model's provider can get it. Harnest never fetches it.
        media_type: Such as `"image/png"`.
        name: The name of the file.
    """

    data: bytes | None = None
    _: KW_ONLY
    url: str | None = None
    media_type: str
    name: str | None = None

    def __post_init__(self) -> None:
        if (self.data is None) == (self.url is None):
            raise TypeError("An Attachment takes either data or url.")
        if type(self.data) is not bytes and self.data is not None:
            raise TypeError(
                f"An Attachment's data is bytes, not {brief(self.data)}. "
                "For a file, write Attachment.from_path(...)."
            )
        for field, value in (("url", self.url), ("name", self.name)):
            if not isinstance(value, str | None):
                raise TypeError(f"An Attachment's {field} is text, not {brief(value)}.")
        if not (isinstance(self.media_type, str) and _MEDIA_TYPE.fullmatch(self.media_type)):
            raise ValueError(
                f"An Attachment's media_type is like 'image/png', not {brief(self.media_type)}."
            )
        _check_size(len(self.data or b""), self.name)

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], media_type: str | None = None) -> Self:
        """The file at `path`. By default, its media type follows from its extension."""
        path = Path(path)
        _check_size(path.stat().st_size, path.name)
        guessed, compression = mimetypes.guess_type(path)
        if not media_type and (compression or not guessed):
            raise ValueError(f"The media type of {path.name!r} does not show in its extension.")
        return cls(path.read_bytes(), media_type=media_type or str(guessed), name=path.name)

    def __repr__(self) -> str:
        content = self.url or f"{len(self.data or b''):,} bytes"
        return f"<Attachment {self.name or 'with no name'}: {self.media_type}, {content}>"


def summary_of(attachment: Attachment) -> dict[str, str | int]:
    """What is shown of it where only text will do."""
    data, name = attachment.data, attachment.name
    where: dict[str, str | int] = (
        {"url": attachment.url or ""} if data is None else {"bytes": len(data)}
    )
    return {"attachment": name or "", "media_type": attachment.media_type, **where}


def _check_size(size: int, name: str | None) -> None:
    if size > MAX_ATTACHMENT_BYTES:
        raise ValueError(
            f"Attachment {name or 'data'!r} has {size:,} bytes; the limit is "
            f"{MAX_ATTACHMENT_BYTES:,}. Upload it, and give its url."
        )

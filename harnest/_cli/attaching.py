"""The files that a person attaches to a message: `FILE`, or `FILE;type=MEDIA/TYPE` as in curl."""

import os
import stat
from collections.abc import Iterable

from harnest._loading.files import ReadError
from harnest._model.attachments import MAX_ATTACHMENT_BYTES, Attachment

_TYPE = ";type="


def read_attachments(given: Iterable[str] | None) -> list[Attachment]:
    return list(map(read_attachment, given or ()))


def read_attachment(given: str) -> Attachment:
    name, _, media_type = given.partition(_TYPE)
    path = os.path.expanduser(name)
    try:
        _check(path)
        return Attachment.from_path(path, media_type)
    except ReadError:
        raise
    except OSError as error:
        raise ReadError(f"{path} cannot be attached: {error.strerror}.") from None
    except ValueError as error:
        raise ReadError(f"{error} Give it as in '{name}{_TYPE}text/plain'.") from None


def _check(path: str) -> None:
    if "://" in path:
        raise ReadError(f"{path} cannot be attached: Harnest fetches no URL. Download it first.")
    facts = os.stat(path)
    if not stat.S_ISREG(facts.st_mode):  # Reading a pipe or a device may never end.
        raise ReadError(f"{path} cannot be attached: it is not a regular file.")
    if facts.st_size > MAX_ATTACHMENT_BYTES:
        raise ReadError(
            f"{path} cannot be attached: it has {facts.st_size:,} bytes, and the limit is "
            f"{MAX_ATTACHMENT_BYTES // 2**20} MiB."
        )

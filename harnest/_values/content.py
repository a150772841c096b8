"""A value as the content of a message: its text, and the files in it (M4)."""

import json
from collections.abc import Iterator

from harnest._values.decoding import decode
from harnest._values.encoding import TAG, Tree, items_of
from harnest._values.showing import dump, redact
from harnest._values.text import as_text


def content_of(tree: Tree) -> tuple[str, list[Tree]]:
    """The text that a model is shown, and the trees of the attachments that go with it."""
    if type(tree) is str:
        return tree, []
    if not any(_attachments_in(tree)):
        return as_text(decode(tree)), []
    pieces = [tree] if _is_attachment(tree) else items_of(tree)
    if pieces and all(type(each) is str or _is_attachment(each) for each in pieces):
        text = "\n".join(each for each in pieces if type(each) is str)
        return text, list(filter(_is_attachment, pieces))
    # An attachment in an excluded field is no more for showing than that field is (V6).
    return as_text(json.dumps(dump(tree), ensure_ascii=False)), [*_attachments_in(redact(tree))]


def _is_attachment(tree: Tree) -> bool:
    return type(tree) is dict and tree.get(TAG) == "attachment"


def _attachments_in(tree: Tree) -> Iterator[Tree]:
    pending = [tree]
    while pending:
        if _is_attachment(part := pending.pop()):
            yield part
        elif type(part) is list or type(part) is dict:
            pending += reversed(part.values() if type(part) is dict else part)

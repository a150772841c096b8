"""Sending what a task may read, without sending the same large value with every task.

A view travels as *parts*. A part is a small tree inside a list of one, or the digest of a large
tree's JSON text, which a worker fetches unless it has it. The state and the outputs are each a part
too, whose tree is a dict of parts, and the transcript is a part whose tree is a list of them.

In place of a transcript's pages, a service may have a *key* of its own, which is text. A worker
fetches that as it does a digest, and gets the list of those pages.
"""

import asyncio
import json
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, cast
from weakref import WeakValueDictionary

from harnest._core.appended import Appended, State, tree_of
from harnest._core.formats import Data
from harnest._core.ledger import Said
from harnest._core.task import View
from harnest._core.transcript import Pages, entry_of, extended
from harnest._storage.packing import key_of
from harnest._values import Tree

INLINE_BYTES = 8_000
"""A larger tree in a view is sent as its digest."""

_PAGE_BYTES = 1_000
"""The same for a transcript and its pages, which go with every task that takes a context."""

CACHED_BYTES = 32_000_000
"""Of the texts whose trees a worker keeps for later tasks."""

_RECENT_VIEWS = 16

Fetch: TypeAlias = Callable[[str], Awaitable[str]]
"""Returns the text that has a digest."""


@dataclass(slots=True, weakref_slot=True)
class Part:
    data: Tree
    texts: dict[str, str]
    """By digest, its own text and those of the parts inside it."""
    source: object
    """Held, so that the ids by which the part is found stay taken."""


class ViewWriter:
    """Serialises each tree once, for as long as a request or one of the latest views has it."""

    def __init__(self) -> None:
        self._parts: WeakValueDictionary[Hashable, Part] = WeakValueDictionary()
        self._recent: deque[list[Part]] = deque(maxlen=2 * _RECENT_VIEWS)
        self._paged: dict[int, tuple[Sequence[Said], int, Pages]] = {}
        """By the id of a graph's messages: how many of them are on pages, and those pages."""

    def parts(self, view: View) -> list[Part]:
        """The view's input, state and outputs."""
        parts = [self._tree(view.input), self._mapping(view.state), self._mapping(view.outputs)]
        self._recent.append(parts)
        return parts

    def transcript(self, view: View) -> Part | None:
        """The pages that the view adds to its parent's transcript, if it adds any."""
        pages = [*view.transcript, *self._pages_of(view)]
        if not pages:
            return None
        if not (part := self._parts.get(key := tuple(map(id, pages)))):
            inner = [self._page(page) for page in pages]
            texts = {digest: each.texts[digest] for each in inner for digest in each.texts}
            part = self._parts[key] = _part(
                [each.data for each in inner], texts, inner, _PAGE_BYTES
            )
        self._recent.append([part])
        return part

    def _pages_of(self, view: View) -> Pages:
        """A graph's messages only grow, so each is put on a page once."""
        messages, count = view.messages, view.message_count
        _, done, pages = self._paged.pop(id(messages), (messages, 0, ()))
        if done > count:
            done, pages = 0, ()
        new = [entry_of(said) for said in messages[done:count] if said.entry is not None]
        if pages := extended(pages, new):
            self._paged[id(messages)] = messages, count, pages
            if len(self._paged) > _RECENT_VIEWS:
                del self._paged[next(iter(self._paged))]
        return pages

    def _page(self, page: Tree) -> Part:
        if isinstance(page, str):
            return Part({"pages": page}, {}, page)
        if not (part := self._parts.get(id(page))):
            part = self._parts[id(page)] = _part(page, {}, page, _PAGE_BYTES)
        return part

    def _tree(self, tree: Tree | Appended) -> Part:
        if not (part := self._parts.get(id(tree))):
            part = self._parts[id(tree)] = _part(tree_of(tree), {}, tree)
        return part

    def _mapping(self, trees: State) -> Part:
        key = (*trees, *map(id, trees.values()))
        if not (part := self._parts.get(key)):
            inner = {name: self._tree(tree) for name, tree in trees.items()}
            texts = {digest: each.texts[digest] for each in inner.values() for digest in each.texts}
            data = {name: each.data for name, each in inner.items()}
            part = self._parts[key] = _part(data, texts, inner)
        return part


def _part(tree: Tree, texts: dict[str, str], source: object, most: int = INLINE_BYTES) -> Part:
    if len(text := json.dumps(tree, separators=(",", ":"))) <= most:
        return Part([tree], texts, source)
    digest = key_of(text)
    return Part(digest, texts | {digest: text}, source)


def whole_pages(transcript: Part) -> Tree:
    """The data of a transcript's part, with no digest in it."""
    return [[[page.source] for page in cast("list[Part]", transcript.source)]]


@dataclass(slots=True)
class _Fetched:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    tree: Tree = None
    size: int = 0


class ViewReader:
    """Fetches each text once, however many of a worker's tasks need it."""

    def __init__(self) -> None:
        self._fetched: OrderedDict[str, _Fetched] = OrderedDict()
        """By digest, the least recently used first."""

    async def fill(self, request: Data, fetch: Fetch) -> None:
        """Put the trees of its parts in a request's context, and in that of each of its parents."""
        used: set[str] = set()

        async def tree_for(part: Tree) -> Tree:
            if isinstance(part, list):
                return part[0]
            used.add(part)
            return await self._tree(part, fetch)

        async def pages_for(part: Tree) -> Tree:
            return await tree_for(part["pages"]) if type(part) is dict else [await tree_for(part)]

        context, transcripts = request.get("context"), iter(request.get("transcript", ()))
        while context:
            if "parts" in context:
                input, *mappings = [await tree_for(part) for part in context["parts"]]
                filled = [{key: await tree_for(parts[key]) for key in parts} for parts in mappings]
                context["view"] += [input, *filled]
            if pages := next(transcripts, None):
                lists = [await pages_for(part) for part in await tree_for(pages)]
                context["transcript"] = [page for each in lists for page in each]
            context = context["parent"]
        if used:
            self._trim(used)

    async def _tree(self, digest: str, fetch: Fetch) -> Tree:
        fetched = self._fetched.setdefault(digest, _Fetched())
        self._fetched.move_to_end(digest)
        async with fetched.lock:
            if not fetched.size:
                text = await fetch(digest)
                fetched.tree, fetched.size = json.loads(text), len(text)
        return fetched.tree

    def _trim(self, used: set[str]) -> None:
        """What the latest task used stays, whatever its size: its siblings will need it too."""
        total = sum(each.size for each in self._fetched.values())
        while total > CACHED_BYTES and (oldest := next(iter(self._fetched))) not in used:
            total -= self._fetched.pop(oldest).size

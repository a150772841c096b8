"""Sending what a task may read, without sending the same large value with every task.

A view travels as *parts*. A part is a small tree inside a list of one, or the digest of a large
tree's JSON text, which a worker fetches unless it has it. The state and the outputs are each a part
too, whose tree is a dict of parts.
"""

import asyncio
import json
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import TypeAlias
from weakref import WeakValueDictionary

from harnest._core.appended import Appended, State, tree_of
from harnest._core.formats import Data
from harnest._core.task import View
from harnest._storage.packing import key_of
from harnest._values import Tree

INLINE_BYTES = 8_000
"""A larger tree in a view is sent as its digest."""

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
        self._recent: deque[list[Part]] = deque(maxlen=_RECENT_VIEWS)

    def parts(self, view: View) -> list[Part]:
        """The view's input, state and outputs."""
        parts = [self._tree(view.input), self._mapping(view.state), self._mapping(view.outputs)]
        self._recent.append(parts)
        return parts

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


def _part(tree: Tree, texts: dict[str, str], source: object) -> Part:
    if len(text := json.dumps(tree, separators=(",", ":"))) <= INLINE_BYTES:
        return Part([tree], texts, source)
    digest = key_of(text)
    return Part(digest, texts | {digest: text}, source)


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

    async def fill(self, context: Data | None, fetch: Fetch) -> None:
        """Put the trees of its `parts` in the view of a request's context, and in its parents'."""
        used: set[str] = set()

        async def tree_for(part: Tree) -> Tree:
            if isinstance(part, list):
                return part[0]
            used.add(part)
            return await self._tree(part, fetch)

        while context and "parts" in context:
            input, *mappings = [await tree_for(part) for part in context["parts"]]
            filled = [{key: await tree_for(parts[key]) for key in parts} for parts in mappings]
            context["view"] += [input, *filled]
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

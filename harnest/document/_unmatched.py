"""Where the comments go of an entry that is gone from its container, when only the data is known.

A list or a mapping that was moved to another container is found there by its value. An entry that
was moved or renamed and also rewritten looks just like one that was removed while another was
added. Its comments may or may not be true of that other, so they are set apart above it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from harnest.document._layout import Comment
from harnest.document._matching import Matcher, fingerprint, keyed
from harnest.document._problems import Place

_Entries = dict[Place, Any]


class _Unmatched(NamedTuple):
    """The entries that one container has lost and gained."""

    gone: _Entries
    added: _Entries


def rehomed(
    old: Any, new: Any, matcher: Matcher, comments: Mapping[Place, Sequence[Comment]]
) -> dict[Place, list[str]]:
    """By a place in `new`, the lines to put above it. `comments` are those in each old entry."""
    containers = list(_unmatched(old, new, (), (), matcher))
    arrivals = [each for _, added in containers for each in _with_parts(added)][::-1]
    by_value = {_identity(now, value): now for now, value in arrivals if keyed(value)}
    by_field = {_field(now): now for now, _ in arrivals}

    apart: dict[Place, list[str]] = defaultdict(list)
    moved: dict[Place, list[str]] = defaultdict(list)
    for gone, added in containers:
        heirs = list(added)
        same = {was: by_value.get(_identity(was, value)) for was, value in _with_parts(gone)}
        for rank, entry in enumerate(gone):
            for place, _, text in comments.get(entry, ()):
                # The parts of the entry that hold the comment, the outermost first.
                owners = [place[:depth] for depth in range(len(entry), len(place) + 1)]
                found = ((*now, *place[len(was) :]) for was in owners if (now := same.get(was)))
                alike = (by_field[_field(was)] for was in owners if _field(was) in by_field)
                if home := next(found, None):
                    moved[home].append(text)
                elif heir := heirs[min(rank, len(heirs) - 1)] if heirs else next(alike, None):
                    apart[heir].append(text)
    return moved | {place: [*apart[place], "", *moved.get(place, ())] for place in apart}


def _unmatched(
    old: Any, new: Any, was: Place, now: Place, matcher: Matcher
) -> Iterator[_Unmatched]:
    if fingerprint(old) == fingerprint(new):
        return
    # The editor keeps all the comments of a value that changes its type.
    olds, news = keyed(old) if type(old) is type(new) else {}, keyed(new)
    pairs = matcher.pairs(old, new, was, now) if olds else {}
    kept = set(pairs.values())
    yield _Unmatched(
        {(*was, key): olds[key] for key in olds if key not in kept},
        {(*now, key): news[key] for key in news if key not in pairs},
    )
    for key, old_key in pairs.items():
        yield from _unmatched(olds[old_key], news[key], (*was, old_key), (*now, key), matcher)


def _with_parts(entries: _Entries) -> Iterator[tuple[Place, Any]]:
    for place, value in entries.items():
        yield place, value
        yield from _with_parts({(*place, key): item for key, item in keyed(value).items()})


def _field(place: Place) -> tuple[Any, ...]:
    """What an entry would still be called in another container: its key, or an item of which."""
    return place[-1:] if isinstance(place[-1], str) else (*_field(place[:-1]), "item")


def _identity(place: Place, value: Any) -> tuple[Any, ...]:
    return *_field(place), fingerprint(value)

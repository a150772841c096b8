"""Where the comments go of an entry that is gone from its container, when only the data is known.

An entry that was moved to another container is found there by its value. One that was renamed and
rewritten looks just like one that was removed while another was added. Its comments may or may not
be true of that other, so they are set apart above it.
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
    arrivals: dict[str, list[Place]] = defaultdict(list)
    for _, added in containers:
        for place, value in _with_parts(added):
            arrivals[_identity(place, value)].append(place)

    apart: dict[Place, list[str]] = defaultdict(list)
    moved: dict[Place, list[str]] = defaultdict(list)
    for gone, added in containers:
        heirs = list(added)
        for rank, (was, value) in enumerate(gone.items()):
            own = comments.get(was, ())
            if found := arrivals[_identity(was, value)]:
                now = found.pop(0)
                for each in own:
                    moved[*now, *each.place[len(was) :]].append(each.text)
            elif own and heirs:
                apart[heirs[min(rank, len(heirs) - 1)]] += [*(each.text for each in own), ""]
    return {place: apart[place] + moved[place] for place in [*apart, *moved]}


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


def _identity(place: Place, value: Any) -> str:
    """An item may move to any index, but an entry of a mapping takes its key along."""
    return fingerprint([place[-1] if isinstance(place[-1], str) else None, value])

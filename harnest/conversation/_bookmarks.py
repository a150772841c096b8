"""Where each conversation of a session has ended or stands, as its state has it.

Each conversation has keys of its own, such as `conversation_ending:support`. The plain key holds
the latest value, and is `None` only if every conversation's is. So a plain key that is `None` while
another is not was cleared by the application, and that clears them all.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from harnest.conversation._records import ENDING_KEY, POSITION_KEY, Ending, Turn

_UNCLAIMED = f"{ENDING_KEY}:"
"""For an ending from format 1, which had only the plain key, until its conversation next runs."""


@dataclass(frozen=True)
class Bookmarks:
    """Reads one conversation's ending and position, and returns the writes that change them."""

    conversation: str
    last_stops: Collection[str]
    state: Mapping[str, Any]
    """As the visit began. Only this conversation writes during it."""

    @property
    def ending(self) -> Ending | None:
        fields = self._all(ENDING_KEY).get(self._own(ENDING_KEY))
        return Ending(**fields) if fields and fields["node"] in self.last_stops else None

    @property
    def position(self) -> Mapping[str, Any] | None:
        return self._all(POSITION_KEY).get(self._own(POSITION_KEY))

    def start(self) -> dict[str, Any]:
        writes = self._set(ENDING_KEY, None)
        return {key: value for key, value in writes.items() if self.state.get(key) != value}

    def stand(self, turn: Turn) -> dict[str, Any]:
        where = {"conversation": self.conversation, "node": turn.node, "has_acted": turn.has_acted}
        waiting = [list(each) for each in turn.interrupted]
        return self._set(POSITION_KEY, where | {"interrupted": waiting})

    def finish(self, ending: Ending) -> dict[str, Any]:
        fields = asdict(ending)
        writes = self._set(ENDING_KEY, fields if _lasts(fields) else None)
        return writes | {ENDING_KEY: fields} | self._set(POSITION_KEY, None)

    def _own(self, key: str) -> str:
        return f"{key}:{self.conversation}"

    def _all(self, key: str) -> dict[str, Any]:
        """The value of each conversation, by its own key."""
        names = sorted(name for name in self.state if name.startswith(f"{key}:"))
        if not (plain := self.state.get(key)):
            return dict.fromkeys(names)
        found = {name: self.state[name] for name in names}
        if key == ENDING_KEY:
            found = found or ({_UNCLAIMED: plain} if _lasts(plain) else {})
            if (old := found.get(_UNCLAIMED)) and old["node"] in self.last_stops:
                found = {self._own(key): old} | found | {_UNCLAIMED: None}
        return found

    def _set(self, key: str, value: Mapping[str, Any] | None) -> dict[str, Any]:
        others, own = self._all(key), self._own(key)
        others.pop(own, None)
        changed = {name: each for name, each in others.items() if self.state.get(name) != each}
        return changed | {own: value, key: value or next(filter(None, others.values()), None)}


def _lasts(ending: Mapping[str, Any]) -> bool:
    """Whether it decides what becomes of the conversation's next message."""
    return ending["status"] == "handed_off" or bool(ending.get("open_until"))

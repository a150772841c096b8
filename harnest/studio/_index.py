"""A run's records, sorted by step, and the little about them that spans all steps."""

from typing import TypeAlias

from harnest._core.formats import Data
from harnest._storage.log import Log
from harnest._storage.records import top_step

Latest: TypeAlias = dict[tuple[int, int], tuple[str, str]]
"""By step and index, a task's node and the status of its last go."""

_STATUS_BY_FIELD = {"error": "failed", "caught": "caught", "pause": "paused"}


class Index:
    def __init__(self, log: Log) -> None:
        self.records: dict[int, list[Data]] = {}
        """By step of the top graph."""
        self.latest: Latest = {}
        """For the tasks of the top graph."""
        self._log = log
        self._count = 0

    def catch_up(self) -> None:
        """Read the records that have been written since the last call."""
        log = self._log
        if self._count == log.info.records:
            return
        records = log.parse(log.raw(self._count), self._count)
        self._count += len(records)
        with log.checking():
            for record in records:
                if step := top_step(record):
                    self.records.setdefault(step, []).append(record)
                    (self._add_nested if record.get("at") else self._add_top)(record, step)

    def _add_top(self, record: Data, step: int) -> None:
        match record["kind"]:
            case "task":
                statuses = (each for field, each in _STATUS_BY_FIELD.items() if field in record)
                self.latest[step, record["index"]] = (record["node"], next(statuses, "completed"))
            case "answer":
                self._mark(step, record["index"], "completed")
            case "drop":
                for index in record["indexes"]:
                    self._mark(step, index, "discarded")

    def _add_nested(self, record: Data, step: int) -> None:
        at = record["at"]
        match record["kind"]:
            case "enter" if len(at) == 2:
                self.latest[step, at[1]] = (record["node"], "unfinished")
            case "enter" | "task":  # Work inside one that has failed is the start of its next go.
                name, status = self.latest.get((step, at[1]), ("", ""))
                if status == "failed":
                    self.latest[step, at[1]] = (name, "unfinished")

    def _mark(self, step: int, index: int, status: str) -> None:
        if known := self.latest.get((step, index)):
            self.latest[step, index] = (known[0], status)

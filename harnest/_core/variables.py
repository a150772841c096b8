"""Keeping the values of environment variables, which may be secrets, out of a run's history."""

from collections.abc import Mapping
from typing import Any

SHORTEST = 8
"""A shorter value, such as a port or a region, is too likely to be in a text by chance."""


class Variables:
    """Writes `${NAME}` for the value of any of `environment`, whatever its name suggests.

    Attributes:
        were_found: Whether `by_name` has replaced anything.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        stripped = ((value.strip(), name) for name, value in environment.items())
        self._names = {value: name for value, name in stripped if len(value) >= SHORTEST}
        self._values = sorted(self._names, key=len, reverse=True)  # One may hold another.
        self.were_found = False

    def by_name(self, data: Any) -> Any:
        """A copy of JSON data, with names in place of values in all its texts."""
        if isinstance(data, dict):
            return {key: self.by_name(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self.by_name(item) for item in data]
        for value in self._values if isinstance(data, str) and len(data) >= SHORTEST else ():
            if value in data:
                data, self.were_found = data.replace(value, f"${{{self._names[value]}}}"), True
        return data

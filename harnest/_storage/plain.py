"""The two records of a plain step, written straight to text.

This is a short cut past `write_record`, which would take a sixth of such a step's time on SQLite.
It gives the same text, and a test holds it to that.
"""

from collections.abc import Callable

from harnest._core.progress import Passed
from harnest._storage.packing import Packer, quoted
from harnest._storage.records import Logged, write_record
from harnest._values import Tree


def fields_of(entry: Logged, packer: Packer) -> str:
    """An entry's record as JSON text, without its braces."""
    passed = getattr(entry, "__self__", entry)
    if type(passed) is Passed and not (passed.address or passed.end):
        return (_task if entry is passed else _commit)(passed, packer.text)
    return packer.fields(write_record(entry, keep_appended=True))


def _task(passed: Passed, text: Callable[[Tree], str]) -> str:
    routes = "" if passed.route is None else f',"routes":[{text(passed.route)}]'
    return (
        f'"kind":"task","step":{passed.step},"node":{text(passed.node)},'
        f'"input":{text(passed.task[1])},"output":{text(passed.tasks[0][1])}'
        f'{routes},"index":0,"attempts":1,'
        f'"started":{round(passed.started, 6)},"duration":{round(passed.duration, 6)}'
    )


def _commit(passed: Passed, text: Callable[[Tree], str]) -> str:
    target, output = passed.tasks[0]
    value = text(output)
    return (
        f'"kind":"commit","step":{passed.step},"tasks":[[{text(target)},{value}]],'
        f'"outputs":{{{quoted(passed.node)}:{value}}}'
    )

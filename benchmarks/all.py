"""Run the benchmarks, each in a process of its own. Exits with 1 if a target is newly missed."""

import argparse
import importlib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import chain

from _measure import Row

NAMES = (
    "native",
    "lowered",
    "barrier",
    "durable",
    "growth",
    "imported",
    "agents",
    "hosted_chat",
    "postgres",
    "temporal",
)


def rows_of(name: str) -> list[Row]:
    rows = []
    for row in importlib.import_module(name).measure():
        print("{:<52} {:>10}   {:<34} {:>7}   {}".format(*row.cells()), flush=True)
        rows.append(row)
    return rows


def in_a_process(name: str) -> list[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(rows_of, name).result()


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(NAMES)}")
    parser.add_argument("--publish", action="store_true", help="renew docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"there is no benchmark {min(unknown)!r}; they are {', '.join(NAMES)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or new processes would compile their imports.
    tables = {name: in_a_process(name) for name in options.names or NAMES}
    if options.publish:
        from _publish import publish

        publish(tables)
    return not any(row.is_missed and not row.is_excused for row in chain(*tables.values()))


if __name__ == "__main__":
    sys.exit(not main())

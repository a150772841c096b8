"""Compares generated LangGraph programs with their imports, for any range of seeds.

python tests/importing/state_graph_seeds.py 0 5000 native adk
"""

import argparse
import asyncio
import copy
import gc
import logging
import sys
from collections import Counter
from functools import partial

from state_graph_building import build, inputs
from state_graph_comparing import WAYS, difference, record
from state_graph_specs import program


async def moves_of(spec):
    return await record(partial(build, spec), inputs(spec), spec.get("one_by_one", False))


async def difference_in(spec, way="native"):
    return await difference(partial(build, spec), await moves_of(spec), way)


async def shrunk(spec, way):
    """`spec` without each part that the same kind of difference does not need."""
    spec = {"limit": 25} | spec  # A part that is left out may have been a loop's way out.
    kind = _kind(await difference_in(spec, way))
    while True:
        before = spec
        for path in reversed([path for path in _parts(spec) if path != ("limit",)]):
            try:
                smaller = _without(spec, path)
                found = await difference_in(smaller, way)
                if _kind(found) == kind and "KeyError" not in found:
                    spec = smaller
            except (LookupError, ValueError, TypeError):  # That part cannot be left out.
                continue
        if spec is before:
            return spec


def _kind(found):
    return found and found.split(": ")[1]


def _parts(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _parts(value[key], (*path, key))
            yield (*path, key)


def _without(spec, path):
    holder = spec = copy.deepcopy(spec)
    for key in path[:-1]:
        holder = holder[key]
    del holder[path[-1]]
    return spec


async def _main(options):
    counts = Counter()
    for seed in range(options.first, options.stop):
        spec = program(seed)
        moves = await moves_of(spec)
        counts["programs"] += 1
        counts.update(f"calls that {move.stop.status}" for move in moves)
        counts["failures beside other tasks"] += moves[-1].stop.failed_beside_others
        for way in options.ways:
            if found := await difference(partial(build, spec), moves, way):
                counts["differences"] += 1
                print(f"seed {seed} on {way}: {found[:400]}", flush=True)
                if options.shrink:
                    print(small := await shrunk(spec, way))
                    print(await difference_in(small, way), flush=True)
    print(dict(counts))
    return bool(counts["differences"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int, help="the first seed that is not run")
    parser.add_argument("ways", nargs="+", choices=WAYS)
    parser.add_argument("--shrink", action="store_true", help="print a small program that differs")
    logging.disable()  # The frameworks log each failure.
    gc.set_threshold(20_000)  # What the frameworks import never dies.
    gc.freeze()
    sys.exit(asyncio.run(_main(parser.parse_args())))

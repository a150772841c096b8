"""Imported once by the fork server, so that no process of these tests imports a framework."""

import asyncio
import gc

import pytest  # noqa: F401  Each process imports the main script again.
from common import chain
from durable_tools import BACKENDS

from harnest import Runner


async def _echo(value):
    return value


for _backend in BACKENDS:  # Frameworks import more when they first run. This starts no thread.
    asyncio.run(Runner(chain(inner=chain(echo=_echo)), _backend).arun(0))
gc.freeze()

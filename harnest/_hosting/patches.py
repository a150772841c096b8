"""Fitting the patches that a framework has saved, and its caller's edits, into a run's progress."""

from collections.abc import Collection

from harnest._core.plan import Plan
from harnest._core.progress import Address, Frame, Progress
from harnest._core.run import dropped_writes


def drop_writes(plan: Plan, progress: Progress, keys: Collection[str]) -> None:
    """An edit made in the framework's way is what the next task sees (H6)."""
    for entry in [*dropped_writes(plan, progress.top, keys)]:
        entry.apply(progress)


def alone(progress: Progress, address: Address, loaded: Frame) -> Progress:
    """A progress that has nothing but `loaded`, as the frame of the task at `address`."""
    *outer, parent = progress.frames(address[:-2])
    frame = Frame(None, parent.ledger, outcomes=loaded.outcomes, children=loaded.children)
    for each, index in reversed([*zip(outer, address[1::2], strict=False)]):
        frame = Frame(None, each.ledger, children={index: frame})
    return Progress(frame)


def frame_at(progress: Progress, address: Address) -> Frame | None:
    """The frame whose present step has the task at `address`, if there still is one."""
    frame = progress.top
    for depth in range(0, len(address), 2):
        if depth:
            if address[depth - 1] not in frame.children:
                return None
            frame = frame.children[address[depth - 1]]
        if address[depth] != frame.ledger.step + 1 or address[depth + 1] >= len(frame.ledger.tasks):
            return None
    return frame

"""Placing a call's own blocks in one arena. A block that has just died is still in cache."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from pipeline.compiler.program import Loop, Step
from pipeline.compiler.recorder import Recording

_CACHE_LINE = 64


class Placement(NamedTuple):
    offsets: dict[int, int]  # in bytes, of each block in the arena
    private_blocks: set[int]  # they live and die inside one loop, and need no place
    arena_bytes: int


def place(steps: list[Step], recording: Recording, block_bytes: list[int]) -> Placement:
    lifetimes = _lifetimes(steps, recording)
    loops = {time for time, step in enumerate(steps) if _is_elementwise(step)}
    private = {
        block for block, (first, last) in lifetimes.items() if first == last and first in loops
    }
    born = defaultdict(list)
    dying = defaultdict(list)
    for block, (first, last) in lifetimes.items():
        if block not in private:
            born[first].append(block)
            dying[last].append(block)

    offsets = {}
    free: dict[int, list[int]] = defaultdict(list)  # offsets, by size
    arena_bytes = 0
    for time in range(-1, len(steps) + 1):
        for block in born[time]:
            size = block_bytes[block]
            if free[size]:
                offsets[block] = free[size].pop()
            else:
                offsets[block] = arena_bytes
                # The spare line keeps equal blocks from falling into the same sets of the cache.
                arena_bytes += (size // _CACHE_LINE + 1) * _CACHE_LINE
        for block in dying[time]:
            free[block_bytes[block]].append(offsets[block])
    return Placement(offsets, private, arena_bytes)


def _lifetimes(steps: list[Step], recording: Recording) -> Mapping[int, tuple[int, int]]:
    """Return the first and last step that need each block. Arguments begin before step 0."""
    uses = [(-1, recording.arguments)]
    uses += [(time, step.writes + step.reads) for time, step in enumerate(steps)]
    uses.append((len(steps), recording.outputs))
    lifetimes: dict[int, tuple[int, int]] = {}
    for time, views in uses:
        for view in views:
            if view.block not in recording.state:
                first, _ = lifetimes.get(view.block, (time, time))
                lifetimes[view.block] = (first, time)
    return lifetimes


def _is_elementwise(step: Step) -> bool:
    return isinstance(step, Loop) and step.reduction is None

"""Fewer passes over memory: dropping steps that nothing needs, and joining loops."""

from collections.abc import Collection

import torch

from pipeline.compiler.program import Assignment, Loop, Operation, Step


def without_dead_steps(steps: list[Step], kept_blocks: Collection[int]) -> list[Step]:
    """Keep the steps that lead to those blocks, and any check or random draw."""
    needed = set(kept_blocks)
    alive = []
    for step in reversed(steps):
        if _has_effect(step) or any(view.block in needed for view in step.writes):
            needed.update(view.block for view in step.reads)
            alive.append(step)
    return alive[::-1]


def fused(steps: list[Step]) -> list[Step]:
    """Move each elementwise loop up into the last step that it depends on, if that can take it."""
    result: list[Step] = []
    last_write: dict[int, int] = {}  # for each block, an index into `result`
    last_use: dict[int, int] = {}
    for step in steps:
        reads = [view.block for view in step.reads]
        writes = [view.block for view in step.writes]
        dependencies = [last_write.get(block, -1) for block in reads]
        dependencies += [last_use.get(block, -1) for block in writes]
        index = max(dependencies, default=-1)
        host = result[index] if index >= 0 else None
        if isinstance(step, Loop) and isinstance(host, Loop) and _can_join(host, step):
            host.assignments.extend(step.assignments)
        else:
            index = len(result)
            result.append(step)
        for block in writes:
            last_write[block] = index
        for block in reads + writes:
            last_use[block] = max(last_use.get(block, -1), index)
    return result


def _has_effect(step: Step) -> bool:
    if not isinstance(step, Operation):
        return False
    return step.is_check or torch.Tag.nondeterministic_seeded in step.function.tags


def _can_join(host: Loop, guest: Loop) -> bool:
    if host.reduction or guest.reduction or host.writes[0].shape != guest.writes[0].shape:
        return False
    [later] = guest.assignments
    return all(
        _keeps_to_its_element(earlier, later) and _keeps_to_its_element(later, earlier)
        for earlier in host.assignments
    )


def _keeps_to_its_element(writer: Assignment, other: Assignment) -> bool:
    """Say whether `other` meets each element that `writer` writes in the same turn of the loop."""
    views = [other.target, *other.reads]
    return all(view == writer.target for view in views if view.block == writer.target.block)

"""Schedules for the learning rate, the discount and exploration."""

import math


def schedule_factor(schedule: str, progress: float, final_factor: float) -> float:
    """Compute final_factor + (1 - final_factor) · left, where `left` falls from 1 to 0.

    For progress p up to 1, left is 1 - p if linear, and (1 + cos πp) / 2 if cosine.
    """
    if schedule == "constant":
        return 1.0
    progress = min(progress, 1.0)
    left = 1 - progress if schedule == "linear" else (1 + math.cos(math.pi * progress)) / 2
    return final_factor + (1 - final_factor) * left


def ramped_discount(start: float, final: float, progress: float) -> float:
    """Compute 1 - (1 - start)^(1 - progress) · (1 - final)^progress, and never more than `final`.

    The horizon, 1 / (1 - discount), then grows by a constant factor.
    """
    if progress >= 1 or start >= final:
        return final
    return 1 - (1 - start) ** (1 - progress) * (1 - final) ** progress


def epsilons(count: int, share: float, highest: float, floor: float) -> list[float]:
    """Give each of `count` envs its epsilon. The first k = ⌈share · count⌉ envs explore.

    Exploring env i gets floor + highest · i / k. Every other env gets `floor`.
    """
    exploring = math.ceil(share * count)
    spread = [floor + highest * index / exploring for index in range(exploring)]
    return spread + [floor] * (count - exploring)

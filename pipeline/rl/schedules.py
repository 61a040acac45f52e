"""Schedules for the learning rate, the discount and exploration."""

import math


def schedule_factor(schedule: str, progress: float, final_factor: float) -> float:
    """From 1 at progress 0 to `final_factor` at progress 1 and beyond."""
    if schedule == "constant":
        return 1.0
    progress = min(progress, 1.0)
    left = 1 - progress if schedule == "linear" else (1 + math.cos(math.pi * progress)) / 2
    return final_factor + (1 - final_factor) * left


def ramped_discount(start: float, final: float, progress: float) -> float:
    """The horizon, 1 / (1 - discount), grows by a constant factor. It never exceeds `final`'s."""
    if progress >= 1 or start >= final:
        return final
    return 1 - (1 - start) ** (1 - progress) * (1 - final) ** progress


def epsilons(count: int, share: float, highest: float, floor: float) -> list[float]:
    """One for each env: a `share` of them spread evenly over [0, highest), and all `floor` more."""
    exploring = math.ceil(share * count)
    return [floor + (highest * i / exploring if i < exploring else 0) for i in range(count)]

"""Warnings about price files: one for each kind of problem, however many rows have it."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd


class PriceWarnings:
    def __init__(self) -> None:
        self._examples: dict[str, list[str]] = defaultdict(list)
        self._counts = Counter[str]()

    def add(self, kind: str, example: str, count: int = 1) -> None:
        self._examples[kind].append(example)
        self._counts[kind] += count

    def texts(self, shown: int | None = None) -> list[str]:
        """One for each kind, with so many examples, or with all."""
        texts = []
        for kind, examples in self._examples.items():
            more = self._counts[kind] - len(examples[:shown])
            lines = [*examples[:shown], *([f"and {more:,} more"] if more else [])]
            texts.append("\n  ".join([f"{kind}:", *lines]))
        return texts


def date_text(date: np.datetime64 | pd.Timestamp) -> str:
    return str(pd.Timestamp(date)).removesuffix(" 00:00:00")

"""Which column holds the quantity traded, among real and tick volumes and traded values."""

from collections.abc import Sequence

from pipeline.tasks.trading.prices.guessing import SEARCHED_COLUMNS
from pipeline.tasks.trading.prices.names import is_money_name, is_quantity_name
from pipeline.tasks.trading.prices.sample import Sample, typical


def find_volume(
    sample: Sample, named: int | None, close: int, unused: Sequence[int]
) -> tuple[int | None, bool]:
    """The column, and whether it is in money. `named` has the best name for a volume."""
    names = sample.table.names
    others = [column for column in unused if is_quantity_name(names[column])]
    candidates = [*([] if named is None else [named]), *others]
    filled = [column for column in candidates if (sample[column] > 0).any()]
    if not filled:
        return named, False
    best = min(filled, key=lambda column: is_money_name(names[column]))
    if typical(sample.logs(close)) > 0.1:  # at a price of 1, value and quantity are alike
        for other in [*filled, *unused[:SEARCHED_COLUMNS]]:
            error = sample.logs(best) - sample.logs(other) - sample.logs(close)
            if typical(error) < 0.03:
                return other, False
    return best, is_money_name(names[best])

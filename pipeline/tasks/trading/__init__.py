"""Trading envs on the user's own prices. Importing this registers Stocks-v0 and LimitOrders-v0."""

import gymnasium

from pipeline.tasks.tables.libraries import require_libraries

require_libraries("Trading", "trading")

from pipeline.tasks.trading.prices.reading import read_prices  # noqa: E402

__all__ = ["read_prices"]

for _name in ("Stocks", "LimitOrders"):
    gymnasium.register(
        f"{_name}-v0",
        entry_point=f"{__name__}.envs:{_name}Env",
        vector_entry_point=f"{__name__}.envs:{_name}VectorEnv",
    )

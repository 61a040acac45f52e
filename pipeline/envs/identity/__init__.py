"""An env from Python has no id, so it is known by what it holds and what it does."""

"""PettingZoo envs, as single Gymnasium envs that any manager of plain envs can run."""

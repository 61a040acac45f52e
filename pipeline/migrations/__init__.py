"""The only code that knows an old format. It turns what a release stored into today's, in memory.

`configs.py` upgrades a stored config, and `checkpoints.py` a checkpoint as it is read. What needs
the built networks waits for a resume, in `resuming.py`. `sweeps.py` upgrades a search's study.
`prices.py` knows how earlier releases read price files.
"""

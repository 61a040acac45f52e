"""`learner.compile`: running a function of tensors as machine code.

One real call is recorded as a list of torch operations (`recorder.py`). These are lowered to loops
(`lowering.py`), fused (`fusion.py`), written as C++ (`source.py`) and compiled (`library.py`). A
`Plan` (`plan.py`) runs them on fixed memory, and hands to torch any operation that has no loop.
`function.py` calls the plan in place of the function, once the two have agreed.
"""

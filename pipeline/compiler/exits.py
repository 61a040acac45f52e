"""Watching a recorded call for what torch's dispatcher never sees."""

import sys
import types
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, redispatch_function

from pipeline.compiler.user_code import is_users_module
from pipeline.system.tensors import leaves_of

_LEAVING_TORCH = {
    *(Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.data_ptr),
    *(Tensor.item, Tensor.__float__, Tensor.__int__, Tensor.__bool__, Tensor.__index__),
    *(Tensor.__repr__, Tensor.__format__, Tensor.apply_, Tensor.map_, Tensor.__reduce_ex__),
}
_CONSTRUCTORS = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor}
_BACKWARD_PASSES = {torch.autograd.grad, torch.autograd.backward, Tensor.backward}


class ExitWatch(TorchFunctionMode):
    """Notes values that pass from a tensor to Python, and whether a user's code calls torch."""

    def __init__(self, caller: types.CodeType) -> None:
        """The watch ignores `caller`, and whatever has called that."""
        super().__init__()
        self.obstacle: str | None = None
        self.ran_user_code = False
        self._caller = caller
        self._our_code: set[int] = set()

    def __torch_function__(
        self, func: Callable[..., Any], types: tuple, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        self.ran_user_code = self.ran_user_code or self._is_called_by_user()
        if func in _LEAVING_TORCH:
            self.obstacle = f"it reads a tensor's value in Python, with {func.__name__}()"
        elif func in _CONSTRUCTORS and _has_list_of_tensors([*args, *kwargs.values()]):
            self.obstacle = f"it gives {func.__name__}() a list of tensors. Use torch.stack()"
        elif func in _BACKWARD_PASSES:
            with self:  # hooks and a user's autograd.Function run in there
                return redispatch_function(func, types, args, kwargs)
        return func(*args, **kwargs)

    def _is_called_by_user(self) -> bool:
        frame: types.FrameType | None = sys._getframe(2)
        while frame is not None and frame.f_code is not self._caller:
            if id(frame.f_code) not in self._our_code:
                if is_users_module(frame.f_globals.get("__name__")):
                    return True
                self._our_code.add(id(frame.f_code))
            frame = frame.f_back
        return False


def _has_list_of_tensors(arguments: list[object]) -> bool:
    return any(leaves_of(item, Tensor) for item in arguments if not isinstance(item, Tensor))

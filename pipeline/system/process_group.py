"""The processes that train one model together."""

from typing import Any, TypeVar

TensorT = TypeVar("TensorT")  # a torch tensor; this module loads before torch does


class ProcessGroup:
    """A group of one. `runner=distributed` supplies a subclass whose members are its ranks.

    Every member must make the same calls in the same order. Items must be plain data: see
    `wire.py`.
    """

    rank = 0
    size = 1

    def sum(self, tensor: TensorT) -> TensorT:
        """The sum over members. It may be written into `tensor`."""
        return tensor

    def gather(self, item: Any) -> list[Any]:
        """Every member's item, in order of rank. Only rank 0 is sure to get them."""
        return [item]

    def broadcast(self, item: Any) -> Any:
        """Rank 0's item."""
        return item

    def share(self, total: int) -> range:
        """This member's part of `range(total)`."""
        return range(total * self.rank // self.size, total * (self.rank + 1) // self.size)

    def close(self) -> None:
        """Leave the group."""

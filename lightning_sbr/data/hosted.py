"""Index tensors on a GPU that keep their copy on the host.

How many nodes or edges a batch has depends on its content. Asking the GPU for such a size would
make every step wait for it, so whatever has one is derived on the host and sent after.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import wraps
from typing import Any, Self, TypeVar

import torch
from torch import Tensor

H = TypeVar("H", bound="Hosted")
T = TypeVar("T")


@dataclass
class Hosted:
    host: Self | None = field(default=None, kw_only=True, repr=False)

    @property
    def device(self) -> torch.device:
        return next(value.device for value in vars(self).values() if torch.is_tensor(value))

    def to(self, device: torch.device | str, **_: Any) -> Self:
        """Move to a device. Lightning calls this on every batch."""
        if torch.device(device) == self.device:
            return self
        parts = {f.name: send(getattr(self, f.name), device) for f in fields(self) if f.repr}
        return replace(self, host=self if self.device.type == "cpu" else None, **parts)


def on_host(method: Callable[[H], T]) -> Callable[[H], T]:
    """Run a method on the host's copy, and send its result."""

    @wraps(method)
    def run(self: H) -> T:
        return method(self) if self.host is None else send(method(self.host), self.device)

    return run


def send(value: T, device: torch.device | str) -> T:
    """Copy a tensor, or those in a tuple, to a device without waiting for it."""
    sent: Any = value
    if isinstance(value, Tensor) and value.is_cpu and torch.device(device).type == "cuda":
        sent = value.pin_memory().to(device, non_blocking=True)
    elif isinstance(value, Tensor | Hosted):
        sent = value.to(device)
    elif isinstance(value, tuple):
        sent = tuple(send(part, device) for part in value)
    return sent  # type: ignore[no-any-return]

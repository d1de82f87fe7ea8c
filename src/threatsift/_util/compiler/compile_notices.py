"""Tells a command that a kernel is about to be compiled, so that it can explain the wait. It imports no compiler."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[str], None]

_listeners: list[Listener] = []


@contextmanager
def listen(listener: Listener) -> Iterator[None]:
    """Within the block, `listener` gets the name of each kernel that is compiled, in place of any earlier listener."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def announce(kernel_name: str) -> None:
    """Tell the latest listener, if there is one."""
    if _listeners:
        _listeners[-1](kernel_name)

"""What a command decides about kernels that are not compiled yet. It imports no compiler."""

from collections.abc import Callable
from dataclasses import dataclass

# Above this, the kernels that an input needs are nearly all worth compiling.
SMALL_INPUT_BYTES = 4 << 20


def _say_nothing() -> None:
    pass


@dataclass
class Policy:
    may_interpret: bool = False
    # Each is called whenever a user may begin to notice the wait.
    on_compiling: Callable[[], None] = _say_nothing
    on_interpreting: Callable[[], None] = _say_nothing


policy = Policy()

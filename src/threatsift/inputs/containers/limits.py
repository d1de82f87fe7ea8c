"""One limit on depth, count and expansion for everything that comes out of one input."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from threatsift.errors import InputError

# Each archive and each compression is a layer, so a .tar.gz has two.
MAX_LAYERS = 8
MAX_MEMBERS = 200_000
# Real captures and logs compress at most about 100 to 1.
MAX_COMPRESSION_RATIO = 500
_ANY_RATIO_BELOW_BYTES = 256 << 20


@dataclass
class _Totals:
    members: int = 0
    # Layer 0 is the input as it is stored.
    bytes_by_layer: Counter[int] = field(default_factory=Counter)
    is_bomb: bool = False


@dataclass(frozen=True)
class Layer:
    """How deep some bytes lie in an input, and the totals that all its layers share."""

    depth: int = 0
    totals: _Totals = field(default_factory=_Totals)

    def descend(self) -> "Layer":
        """Return the layer inside this one, unless that is too deep."""
        if self.depth == MAX_LAYERS:
            raise InputError(f"is nested in more than {MAX_LAYERS} layers of archives and compression")
        return Layer(self.depth + 1, self.totals)

    def count_used(self, size: int) -> None:
        """Count bytes that were read. Only those of the outermost layer earn room to expand."""
        if self.depth == 0:
            self.totals.bytes_by_layer[0] += size

    def count_member(self) -> None:
        """Count one more member of an archive, and refuse too many."""
        self._refuse_bomb()
        self.totals.members += 1
        if self.totals.members > MAX_MEMBERS:
            raise InputError(f"holds more than {MAX_MEMBERS:,} members, and the rest were not read; unpack it first")

    def limit_expansion(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Yield the bytes that are unpacked into this layer, and refuse them once they expand like a bomb."""
        sizes = self.totals.bytes_by_layer
        for piece in pieces:
            sizes[self.depth] += len(piece)
            self.totals.is_bomb |= sizes[self.depth] > max(_ANY_RATIO_BELOW_BYTES, MAX_COMPRESSION_RATIO * sizes[0])
            self._refuse_bomb()
            if piece:
                yield piece

    def _refuse_bomb(self) -> None:
        if self.totals.is_bomb:
            raise InputError(
                f"expands more than {MAX_COMPRESSION_RATIO} times, like a decompression bomb; "
                "if it is genuine, decompress it first"
            )

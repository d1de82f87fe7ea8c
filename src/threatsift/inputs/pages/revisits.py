"""The pages that a WARC archive's revisit records may refer to."""

from collections import OrderedDict

MAX_KEPT_BYTES = 128 << 20
_ENTRY_BYTES = 300


class Payloads:
    """The pages used last, compressed, by record id and by digest."""

    def __init__(self) -> None:
        self._pages: OrderedDict[str, bytes] = OrderedDict()
        self._size = 0

    def keep(self, html: str, *names: str | None) -> None:
        """Keep a page under each of its names, and let go of those used longest ago."""
        import zstandard

        packed = zstandard.compress(html.encode(errors="replace"), 1)
        for name in filter(None, names):
            if name not in self._pages:
                self._size += _measure_entry(name, packed)
                self._pages[name] = packed
            self._pages.move_to_end(name)
        while self._size > MAX_KEPT_BYTES:
            self._size -= _measure_entry(*self._pages.popitem(last=False))

    def find(self, *names: str | None) -> str | None:
        """Return the page that is kept under any of the names."""
        import zstandard

        for name in filter(None, names):
            if name in self._pages:
                self._pages.move_to_end(name)
                return zstandard.decompress(self._pages[name]).decode()
        return None


def _measure_entry(name: str, packed: bytes) -> int:
    return _ENTRY_BYTES + len(name) + len(packed)

"""What the clients on one timeline called their servers."""

from collections.abc import Iterable

Address = tuple[int, int]
# A client, a server, and what the client called it.
Naming = tuple[Address, Address, str]

_MOST_PER_SERVER, _MOST_SERVERS = 8, 100_000


class NameIndex:
    """Keeps the first few names in alphabetical order, which does not depend on the order of arrival."""

    def __init__(self) -> None:
        self._names: dict[tuple[Address | None, Address], tuple[str, ...]] = {}
        self.dropped = 0

    def add(self, namings: Iterable[Naming]) -> None:
        for client, server, name in namings:
            self._note((client, server), name)
            self._note((None, server), name)

    def namings(self) -> list[Naming]:
        return [(client, server, name) for (client, server), names in self._names.items() if client for name in names]

    def of(self, client: Address, server: Address) -> tuple[str, ...]:
        """What this client called the server; failing that, what others did, such as its resolver."""
        return self._names.get((client, server)) or self._names.get((None, server), ())

    def _note(self, key: tuple[Address | None, Address], name: str) -> None:
        # Taken out and put back, so that the longest unused come first.
        self._names[key] = tuple(sorted({*self._names.pop(key, ()), name})[:_MOST_PER_SERVER])
        if len(self._names) > _MOST_SERVERS:
            self._names = dict(list(self._names.items())[_MOST_SERVERS // 4 :])
            self.dropped += _MOST_SERVERS // 4

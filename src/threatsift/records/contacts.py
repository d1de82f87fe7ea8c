"""What `hunt` says of one host and peer."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

from threatsift.records.findings import SCHEMA, iso_time


@dataclass(frozen=True, slots=True, kw_only=True)
class Contact:
    """All that is remembered of one host, peer, port and name. A name that was only looked up has no peer."""

    # None for a web server that its own log does not name.
    host: str | None
    peer: str | None
    # The server's port, which for an inbound contact is the host's.
    port: int | None
    name: str | None
    # The starts of the first and the last connection or lookup.
    first: datetime
    last: datetime
    connections: int
    # Payload, as the host sent and received it. None if the logs do not say.
    bytes_sent: int | None
    bytes_received: int | None
    protocol: str | None
    direction: Literal["outbound", "inbound"]
    unanswered: int
    # The lookups on days without a connection to that name.
    lookups: int
    # On how many days, in UTC, it was seen.
    days: int

    def to_record(self) -> dict[str, Any]:
        """Return the JSON object that `hunt --format jsonl` writes."""
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            "type": "contact",
            "schema": SCHEMA,
            **record,
            "first": iso_time(self.first),
            "last": iso_time(self.last),
        }

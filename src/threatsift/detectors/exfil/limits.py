"""The parameters of `exfil`'s model."""

from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Limits:
    """The least of each thing that makes a finding."""

    # Megabytes in a day: to a rare name or a file-sharing service, and to a server whose name is not known.
    upload_mb: float
    unnamed_upload_mb: float
    # Megabytes to a peer that is new to the network, from a host that usually sends far less.
    new_upload_mb: float
    # How many times as much an upload sends as it receives.
    upload_ratio: float
    # How long one connection to a rare name is held: one that is known or not judged by memory, and a new one.
    held_hours: float
    new_held_hours: float
    # Kilobytes of pings whose replies are no echoes.
    tunnel_kb: float

    def __post_init__(self) -> None:
        for field in fields(self):
            if not getattr(self, field.name) > 0:
                raise ValueError(f"{field.name} must be above 0")

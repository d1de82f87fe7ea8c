"""The parameters of `probe`'s model."""

from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Limits:
    """The fewest of each thing that make a finding."""

    # Addresses that did not accept one port: inside, outside, and outside on a web port.
    inside_hosts: int
    outside_hosts: int
    web_hosts: int
    # Addresses that show no life at all. Past this, it no longer matters how often they were tried.
    unused_addresses: int
    # Closed ports of one host, and those of several hosts together.
    ports: int
    host_ports: int
    # Logins that a log shows to have failed, and sessions that only look like failed logins.
    failed_logins: int
    short_sessions: int
    # Outside addresses that are reported as one campaign, and their failed logins.
    campaign_actors: int
    campaign_logins: int

    def __post_init__(self) -> None:
        for field in fields(self):
            if not getattr(self, field.name) >= 2:
                raise ValueError(f"{field.name} must be at least 2")

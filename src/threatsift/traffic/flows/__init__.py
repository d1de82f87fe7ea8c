"""Making flows from packets and from one-way records, in one schema."""

# The manual's example of a detector takes it from here, by this name.
from threatsift.traffic.flows.schema import format_flows as exported

__all__ = ["exported"]

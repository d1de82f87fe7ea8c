"""How each sender of flow export is doing."""

from dataclasses import dataclass


@dataclass(slots=True)
class ExporterHealth:
    """The counts of one exporter, over all its observation domains."""

    heard_us: int = 0
    datagrams: int = 0
    # What the gaps in its sequence numbers stand for: records in NetFlow v5 and IPFIX, and datagrams in the others.
    missing: int = 0
    # The sets of data that cannot be read until their template comes.
    waiting_sets: int = 0

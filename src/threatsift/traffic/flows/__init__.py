"""Making flows from packets and from one-way records, in one schema."""

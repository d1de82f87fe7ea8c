"""Models that judge one flow or table row at a time: `intrusion`, `ddos-table` and `ddos-transformer`."""

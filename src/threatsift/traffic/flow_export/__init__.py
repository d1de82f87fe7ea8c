"""Decoding flow export: NetFlow v5 and v9, IPFIX (RFC 3954 and 7011) and sFlow v5."""

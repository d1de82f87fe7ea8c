"""The records of a log that are events, such as lookups and requests: their reader, and that of their fields."""

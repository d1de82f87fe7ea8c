"""Logs that a TOML file describes: those in `formats/`, and the user's own from `--log-format`.

1. `description` loads such a file, and `recognising` finds the descriptions that fit an input.
2. `cutting` cuts lines into fields, and `values` turns the fields into the roles that all formats share.
3. `times` reads the times, and `sessions` joins the lines that tell of one connection, lookup or login.
4. `converting` makes flows and events of them, and `reader` runs these steps on each block.

Every step is a Polars expression over a whole block. `windows_events` gives each event of XML or .evtx a line.
"""

"""Logs of traffic, read as flows and events.

1. `wrappers` takes the records out of what Splunk, Elastic or syslog put around them.
2. `opening` opens the records as a table, and finds the `Dialect` that knows its columns.
3. `reading` converts each block of rows to flows through that dialect, and `events` converts the other records.

`described/` reads the logs that a TOML file describes. Each vendor whose log needs code has a folder.
`columns` and `events.fields` hold the conversions that they share.
"""

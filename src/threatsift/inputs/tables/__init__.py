"""The shared reader of tables: delimited text, JSON lines and Parquet, as users really save them.

Only syntax belongs here; what the columns mean is known to `logs` and `rows`.
A `Table` streams frames of raw cells. `Cells` turns those into numbers and times.
"""

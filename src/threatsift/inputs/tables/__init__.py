"""The shared reader of tables: delimited text, JSON lines and Parquet, as users really save them.

A `Table` streams frames of raw cells. `Cells` turns those into numbers and times.
"""

"""The Parquet part of a `--state` folder: who talked to whom, by the hour.

1. The `recorder` takes a timeline's batches, and `extracting` turns them into records of the tables in `layout`.
2. The `writer` leaves out the records whose `record_ids` it has stored before, and those beyond the `caps`.
3. It adds up the rest, writes them as `parts`, and brings each day's `summaries` up to date.
4. The `catalog` lists the parts. Replacing that one file is what stores them, so a crash stores all or nothing.

`naming` gives each connection its server's name before step 2, and `trails` lets a search read few of the parts.
"""

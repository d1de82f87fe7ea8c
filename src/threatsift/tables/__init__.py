"""Tables that hold evidence by key and time, and the kernels that group their rows.

1. A detector declares each `table`: what its rows are, and how two of them combine.
2. A `table_set` holds the rows. A scan moves what does not fit to a `spill` file, and a watch lets the weakest go.
3. `windows` cuts the time into days and weeks, and gives a detector the rows of one of them.

The rest are tools for judging: `columns` holds rows as arrays, `factorize`, `grouping` and `matching` bring rows
together by their keys, `records` converts for kernels, and `ramps` grades a measure from 0 to 1.
"""

"""Generated traffic for the tests, the examples and the benchmarks. It is only ever written to files."""

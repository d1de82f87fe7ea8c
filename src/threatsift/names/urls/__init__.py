"""Reading URLs as a browser would.

1. `parsing` parses one URL.
2. `wrappers` takes off what gateways and redirectors wrap around a link.
3. `parts` cuts whole columns of URLs into the parts that are judged.
"""

"""A page as a browser would build it, and what can be read off that.

1. `document` parses it, and adds what its scripts would draw.
2. `structure` and `signs` measure its forms, links, frames and brand.
3. `loads` lists the little-known hosts that it loads code and frames from.
4. `no_content` sets aside pages that show nothing to judge.
"""

"""`page`: phishing and other malicious pages, judged by their content.

1. `document` parses a page as a browser would, and adds what its `scripts` would draw.
2. `tokens` reads its words and markup, and `structure` and `signs` its forms, links, frames and `brands`.
3. `no_content` sets aside pages that show nothing to judge.
4. `ensemble` scores the rest, and `explaining` quotes what moved it.
5. `weighing` adds the fixed rules: what scripts do, and `addresses` and `url_rules` where the URL is known.

`word_vectors` is the published method.
"""

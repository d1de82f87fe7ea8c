"""`page`: phishing and other malicious pages, judged by their content.

1. `document` parses a page as a browser would, and adds what its `scripts` would draw.
2. `tokens` reads its words and markup, and `structure` and `signs` its forms, links, frames and brand.
3. `no_content` sets aside pages that show nothing to judge.
4. `ensemble` scores the rest, and `explaining` quotes what moved it.
5. `readings` gathers the fixed rules' evidence: what scripts do, and `addresses` and `fetched` where the URL is known.
6. `evidence` joins that with the model's logit.

`paper` has the published method.
"""

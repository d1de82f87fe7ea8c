"""`page`: phishing and other malicious pages, judged by their content.

1. `document` parses a page as a browser would, and drops what the training pages lack, such as scripts.
2. `tokens` reads its words and markup, and `structure` its forms, links, frames and `brands`.
3. `no_content` sets aside pages that show nothing to judge.
4. `ensemble` scores the rest, `url_rules` adjusts where the URL is known, and `explaining` quotes the evidence.

`word_vectors` is the published method.
"""

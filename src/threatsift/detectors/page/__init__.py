"""`page`: phishing and other malicious pages, judged by their content.

1. `parsing` builds a page as a browser would, with what its `scripts` would draw, and measures it.
2. `model` scores how much it resembles phishing.
3. `attacks` has the fixed rules for what its scripts do, and `words` the phrases that those look for.
4. `readings` gathers the rules' evidence. It asks `url` about the page's `addresses` and its `loaded_hosts`, and adds
   what was seen if the page was `fetched`.
5. `evidence` joins all that with the model's logit, and `detector` reports it.

`paper` has the published method.
"""

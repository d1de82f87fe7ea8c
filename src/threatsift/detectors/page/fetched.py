"""What fetching a page showed besides the page: its certificate, and the redirects that led to it.

No training page has either, so the weights are set, not learned, and small.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any
from urllib.parse import urlsplit

from threatsift._util.phrases import host_name
from threatsift.records.batches import Page

_BAD_CERTIFICATE, _UNKNOWN_ISSUER, _MANY_SITES, _DOWNGRADE = 1.0, 0.3, 0.7, 0.5
# A shortened link, or a company's sign-on service, makes two.
_USUAL_SITES = 2


def fetch_rules(page: Page) -> Iterator[tuple[float, str]]:
    """What each sign adds to the logit, and its reason."""
    if problem := page.certificate_problem:
        # Honest servers often leave out an intermediate certificate, which browsers then find by themselves.
        push = _UNKNOWN_ISSUER if "local issuer" in problem else _BAD_CERTIFICATE
        yield push, f"its certificate is not valid ({problem.partition(',')[0].lower()})"
    # A page that was not fetched has no redirects, and its URL may be malformed.
    chain = [urlsplit(url) for url in (*page.redirects, page.url or "")] if page.redirects else []
    hosts = [host for host, _ in groupby(url.hostname or "" for url in chain)]
    if len(hosts) > 1:
        import polars as pl

        from threatsift.names.domains import with_sites

        sites = with_sites(pl.DataFrame({"name": hosts}))["site"].n_unique()
        if sites > 1:
            way = ", then ".join(map(host_name, hosts[:-1]))
            yield _MANY_SITES * (sites > _USUAL_SITES), f"it was reached by redirects from {way}"
    if any((before.scheme, after.scheme) == ("https", "http") for before, after in pairwise(chain)):
        yield _DOWNGRADE, "a redirect leads from https to plain http"


def fetch_details(page: Page) -> dict[str, Any]:
    seen = {"redirects": list(page.redirects), "certificate_problem": page.certificate_problem}
    return {name: value for name, value in seen.items() if value}

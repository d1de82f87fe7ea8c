"""What fetching a page showed besides the page: its certificate, and the redirects that led to it.

No training page has either, so the weights are set, not learned, and small.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

from threatsift._util.phrases import defang_host
from threatsift.detectors.page.evidence import PageEvidence
from threatsift.names.urls.parsing import parse_url
from threatsift.records.pages import Page

_BAD_CERTIFICATE, _UNKNOWN_ISSUER, _MANY_SITES, _DOWNGRADE = 1.0, 0.3, 0.7, 0.5
# A shortened link, or a company's sign-on service, makes two.
_USUAL_SITES = 2


def weigh_fetch(page: Page) -> Iterator[PageEvidence]:
    """Yield what the certificate and the redirects of a fetched page say of it."""
    problem = page.certificate_problem
    if problem:
        # Honest servers often leave out an intermediate certificate, which browsers then find by themselves.
        push = _UNKNOWN_ISSUER if "local issuer" in problem else _BAD_CERTIFICATE
        yield PageEvidence(push, f"its certificate is not valid ({problem.partition(',')[0].lower()})")
    if not page.redirects:
        return
    chain = list(filter(None, map(parse_url, (*page.redirects, page.url or ""))))
    hosts = [host for host, _ in groupby(url.host for url in chain)]
    sites = _count_sites(hosts)
    if sites > 1:
        way = ", then ".join(map(defang_host, hosts[:-1]))
        yield PageEvidence(_MANY_SITES if sites > _USUAL_SITES else 0, f"it was reached by redirects from {way}")
    if any((before.scheme, after.scheme) == ("https", "http") for before, after in pairwise(chain)):
        yield PageEvidence(_DOWNGRADE, "a redirect leads from https to plain http")


def _count_sites(hosts: list[str]) -> int:
    import polars as pl

    from threatsift.names.suffixes import split_suffixes

    return split_suffixes(pl.Series(hosts, dtype=pl.String)).site.n_unique()


def describe_fetch(page: Page) -> dict[str, Any]:
    """Return the details that a finding has only for a fetched page."""
    seen = {"redirects": list(page.redirects), "certificate_problem": page.certificate_problem}
    return {name: value for name, value in seen.items() if value}

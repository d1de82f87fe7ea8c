"""Fixed rules that compare a page with its URL, for every model. `addresses` adds to them.

They cut the URL up themselves, since a model that is not joined with `url` must judge it as it did in training.
"""

import re
from collections.abc import Iterator
from functools import cache
from urllib.parse import urlsplit

from tldextract import TLDExtract

from threatsift._util.phrases import host_name
from threatsift.detectors.page.brands import BRANDS, site_label
from threatsift.detectors.page.structure import Structure
from threatsift.names.defanging import refang

# Anyone can publish here, under a brand's own domain.
OPEN_HOSTS = re.compile(r"^(sites|docs|drive|script|forms|storage|groups|onedrive|express|apps)\.|\.sharepoint\.com$")
# A brand's label under any other suffix may be a squatter's.
_BRAND_SUFFIXES = re.compile(r"com|com?\.(uk|jp|au|br|mx)|de|fr|it|es|ca|ch")


@cache
def _suffixes() -> TLDExtract:
    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


def url_rules(url: str, structure: Structure, is_open: bool = False) -> Iterator[tuple[float, str]]:
    """What to add to the logit, and why. `is_open` if the caller knows that anyone can publish there."""
    try:
        parts = urlsplit(url if "//" in (url := refang(url)) else f"//{url}")
    except ValueError:
        return
    site, host = _suffixes()(parts.hostname or ""), host_name(parts.hostname or "")
    if not site.suffix and not site.ipv4:
        return
    is_own_brand = bool(structure.brand) and site.domain in BRANDS[str(structure.brand)].split()
    is_open = is_open or site.is_private or bool(OPEN_HOSTS.search(parts.hostname or ""))
    if is_own_brand and not is_open and _BRAND_SUFFIXES.fullmatch(site.suffix):
        yield -8, f"but {host} belongs to the brand that it names"
    elif not is_open and structure.link_sites[site.domain] >= max(3, structure.link_sites.total() / 2):
        yield -1.5, f"but its links lead to its own site, {host}"
    elif structure.asks_for_secrets:
        if structure.brand and (is_open or not is_own_brand):
            yield 2.5, f"it names {structure.brand} and asks for a secret, but is served from {host}"
        if parts.username or "xn--" in site.domain:
            yield 1.5, "its URL is written to look like another"
        if is_open:
            yield 1.5, f"it asks for a secret on {host}, where anyone can publish"
        if (target := structure.evidence.get("forms posting outside")) and site_label(target) != site_label(
            site.fqdn or host
        ):
            yield 1, f"its form posts to another site, {host_name(target)}"

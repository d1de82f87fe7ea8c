"""The fixed rules for the little-known hosts that a page loads code and frames from. They find injected markup."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from threatsift._util.phrases import defang_host
from threatsift.detectors.page.evidence import PageEvidence
from threatsift.detectors.page.parsing.loads import Load
from threatsift.detectors.page.parsing.structure import cut_site_label
from threatsift.models.folder import Model, load_model
from threatsift.models.urls.screening import may_alert
from threatsift.names.defanging import refang
from threatsift.names.urls.parsing import parse_url

if TYPE_CHECKING:
    from threatsift.detectors.page.addresses import Address

_NAME = "loads code from a suspect host"
# Each of these ways is enough where the host is little known.
_SECRET_WAYS = {
    "hidden": "a hidden {kind} loads {host}, a little-known host",
    "outside": "a {kind} outside the page's own markup loads {host}, a little-known host",
    "encoded": "it loads a {kind} from {host}, and keeps that address encoded",
}
# How far below `url`'s threshold a host may be, in logits, if its script has no file name.
_NEAR_ALERT = -1.0
# Honest trackers take random names to get past blockers, so such a name alone only adds this to the logit.
_ODD_NAME = 1.5
_MOST_NAMED = 3


def select_loads(loads: Sequence[Load], page_url: str | None, own_domains: Sequence[str]) -> list[Load]:
    """Keep the loads that are worth asking `url` about, and that are not from the page's own site."""
    if loads and page_url:
        page = parse_url(refang(page_url)) or parse_url(f"http://{refang(page_url)}")
        loads = [load for load in loads if not page or cut_site_label(load.host) != cut_site_label(page.host)]
    return [load for load in loads if own_domains or load.way in _SECRET_WAYS or may_alert(load.host, load_url_model())]


@cache
def load_url_model() -> Model:
    """Return the bundled model of URLs, which the thresholds of pages were set with."""
    return load_model("url")


def make_home_url(load: Load) -> str:
    """Return the URL that `url` judges for a load. It has no path, since `url` knows the paths of pages only."""
    return f"http://{load.host}/"


def weigh_loads(loads: Sequence[Load], addresses: "Mapping[str, Address]") -> list[PageEvidence]:
    """Return the weightiest evidence in what a page loads, given the judged address of each host."""
    found = [each for load in loads for each in _weigh_load(load, addresses[make_home_url(load)])]
    return [each for each in found if each.push == math.inf][:_MOST_NAMED] or found[:1]


def _weigh_load(load: Load, address: "Address") -> Iterator[PageEvidence]:
    parts, loads = address.parts, f"it loads a {load.kind} from {address.host}"
    if parts["is_established"] or parts["is_own"] or parts["is_internal"]:
        return
    borrows_brand = parts["brand in own"] and not parts["is_shared"]
    if parts["imitated_own"]:
        yield PageEvidence(math.inf, f"{loads}, which passes for your own {defang_host(parts['imitated_own'])}", _NAME)
    elif load.way in _SECRET_WAYS:
        yield PageEvidence(math.inf, _SECRET_WAYS[load.way].format(kind=load.kind, host=address.host), _NAME)
    elif load.way == "nameless" and address.margin >= _NEAR_ALERT and not parts["is_shared"]:
        yield PageEvidence(math.inf, f"{loads}, a host like those of phishing, and the script has no file name", _NAME)
    elif address.alerts:
        is_disposable = parts["is_address"] or parts["is_dynamic"] or parts["has_abused_suffix"]
        yield PageEvidence(
            math.inf if borrows_brand or is_disposable else _ODD_NAME, f"{loads}: {address.reason}", _NAME
        )

"""A message's links, scored as URLs and then weighed by what the message shows of them."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import polars as pl

from threatsift._util.phrases import counted, host_name, listed, quoted
from threatsift.detectors._shared.mail import trackers
from threatsift.detectors._shared.mail.verdicts import Judged, logit
from threatsift.models.folder import Model
from threatsift.models.urls import UrlScores, url_scores
from threatsift.names.domains import describe_hosts
from threatsift.records.batches import Link, Mail
from threatsift.records.observables import Observable, of_url, plain_domain

# What a misleading text adds to a link's log-odds.
_MISLEADING = 2.0
_NAMED_HOST = re.compile(r"(https?://|www\.)?((?:[\w-]{1,63}\.)+[^\W\d_]{2,24})\.?(?::\d+)?([/?#]\S*)?", re.I)
# These end more file names than host names.
_FILE_ENDINGS = (".zip", ".mov", ".md", ".py", ".sh", ".pl", ".rs", ".so", ".ps", ".cc")


@dataclass
class _Seen:
    link: Link
    host: str
    # What is scored in the link's place. Nothing is, if a mailing service hides where it leads.
    scored: str | None
    is_tracked: bool
    named_host: str | None


@dataclass
class _Sites:
    by_host: dict[str, str] = field(default_factory=dict)
    popular: set[str] = field(default_factory=set)
    shared: set[str] = field(default_factory=set)


def judged_links(mails: Sequence[Mail], model: Model) -> list[tuple[list[Judged], list[str]]]:
    """For each message, its judged links and what else there is to say of them."""
    seen = [[_seen(link) for link in mail.links] for mail in mails]
    every = [each for links in seen for each in links]
    sites = _sites([host for each in every for host in (each.host, each.named_host) if host])
    for each in every:
        if each.is_tracked and each.scored == each.link.url:
            if each.host in sites.shared:
                each.is_tracked = False  # anyone can give a page on a free host a tracker's looks
            else:
                each.scored = f"https://{sites.by_host.get(each.host, each.host)}/"
    places = {url: at for at, url in enumerate(dict.fromkeys(each.scored for each in every if each.scored))}
    scores = url_scores(places or ["https://example.com/"], model)
    return [_weighed(links, sites, scores, places, model) for links in seen]


def _seen(link: Link) -> _Seen:
    url = urlsplit(link.url)
    is_service = trackers.is_service(url)
    is_tracked = is_service or trackers.looks_like_one(url)
    scored = (trackers.onward(url) if is_tracked else None) or (None if is_service else link.url)
    named = _NAMED_HOST.fullmatch(link.text.strip("<>[]() "))
    is_host = named and (named[1] or not named[2].lower().endswith(_FILE_ENDINGS))
    return _Seen(link, _plain(url.hostname or ""), scored, is_tracked, _plain(named[2]) if named and is_host else None)


def _observables(url: str) -> tuple[Observable, ...]:
    """Allowing a redirector must not hide where it leads."""
    return tuple(each for place in trackers.places(url) for each in of_url(place, "part"))


def _plain(host: str) -> str:
    with suppress(ValueError):
        return plain_domain(host)
    return host.lower().encode(errors="replace").decode()


def _sites(hosts: list[str]) -> _Sites:
    sites = _Sites()
    for row in describe_hosts(pl.Series([*filter(None, hosts), "example.com"])).iter_rows(named=True):
        if not row["has_unknown_suffix"]:
            sites.by_host[row["name"]] = row["site"]
        if row["is_popular"]:
            sites.popular.add(row["name"])
        if row["is_shared"] or row["is_open_service"]:
            sites.shared.add(row["name"])
    return sites


def _weighed(
    links: list[_Seen], sites: _Sites, scores: UrlScores, places: dict[str, int], model: Model
) -> tuple[list[Judged], list[str]]:
    # The threshold is set for one URL, and each link is another chance of a false alarm, so the odds are divided
    # among them. Links to well-known sites do not count: a sender could add any number to bury the one that matters.
    chances = max(1, len({each.scored for each in links if each.scored and each.host not in sites.popular}))
    judged, remarks = [], []
    for each in links:
        site, link, push = sites.by_host.get(each.host, each.host), each.link, -math.log(chances)
        reasons = [f"it was wrapped by {listed(list(dict.fromkeys(link.wrappers)))}"] if link.wrappers else []
        if each.is_tracked and each.scored:
            reasons.append(f"it passes through a click tracker, and was judged as {quoted(each.scored)}")
        if each.named_host in sites.by_host and sites.by_host[each.named_host or ""] != site:
            said = f"a link's text names {host_name(each.named_host or '')}, but it leads to {host_name(each.host)}"
            is_usual = each.is_tracked or each.host in sites.popular
            remarks.append((is_usual, said + ", a click tracker" * each.is_tracked))
            if not is_usual:
                push += _MISLEADING
                reasons.insert(0, said)
        if each.scored:
            at = places[each.scored]
            odds = logit(float(scores.scores[at])) + push
            if scores.scores[at] >= model.threshold > 1 / (1 + math.exp(-odds)):
                reasons.append(f"alone it would alert, but it is one of {chances:,} links to little-known sites")
            judged.append(
                Judged(
                    model, 1 / (1 + math.exp(-odds)), link.part, f"the link {quoted(link.url)} in {quoted(link.part)}",
                    f"links to {host_name(each.host)}, which looks malicious", _observables(link.url),
                    lambda at=at, reasons=reasons: [*scores.reasons(at), *reasons],  # type: ignore[misc]
                    {"url": link.url, "link_text": link.text or None, "wrappers": list(link.wrappers)},
                )
            )  # fmt: skip
    notes = [said for _, said in sorted(set(remarks))[:2]]
    if hidden := len(
        {each.link.url for each in links if each.is_tracked and not trackers.onward(urlsplit(each.link.url))}
    ):
        notes.append(f"a click tracker hides the destination of {counted(hidden, 'link')}")
    return judged, notes

"""What `url` knows of the links and host names in a batch of messages."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from threatsift._util.arrays import take_log_odds
from threatsift.models.folder import Model
from threatsift.models.urls.scoring import UrlModel, UrlScores
from threatsift.names.lookalikes import BRAND, IMITATES_BRAND, IMITATES_OWN
from threatsift.names.suffixes import has_known_ending

_HOST = re.compile(r"[\w-]+(\.[\w-]+)*")
_MOST_REMEMBERED = 20_000
# A URL begins to count this far below `url`'s threshold, in log-odds.
_DOUBTFUL_MARGIN = 3.0


class Place(NamedTuple):
    """A URL as `url` judged it. If it leads on to another that is written in it, this describes the worse one."""

    # Its row among the URLs that were judged with it.
    position: int
    # How far its log-odds are above `url`'s threshold.
    margin: float
    # The brand or own domain that its host passes for.
    imitated: str | None
    imitates_own: bool
    # Whether its name could exist on the Internet, or is one of those kept for examples.
    is_routable: bool
    host: str
    # The registered domain, the label that its owner chose, and the public suffix after that.
    site: str
    own: str
    suffix: str
    # All that follows the host.
    rest: str
    is_known: bool
    # Whether its site has been in use for years.
    is_long_lived: bool
    is_own: bool
    is_internal: bool
    is_address: bool
    # Whether anyone can publish there, and the kinds of such places.
    is_anyones: bool
    is_shared: bool
    is_document: bool
    is_bucket: bool
    is_stored_page: bool
    is_stored_media: bool
    is_on_ipfs: bool
    # Whether it does not show where it leads, and the kinds of such links.
    hides_target: bool
    is_shortener: bool
    is_gateway: bool

    @property
    def alerts(self) -> bool:
        return self.margin >= 0

    @property
    def doubt(self) -> float:
        """How near it is to an alert, from 0 to 1."""
        return min(1.0, max(0.0, 1 + self.margin / _DOUBTFUL_MARGIN))


class _Call:
    """The URLs that were scored together. Those that alert are also explained together, once one of them is needed."""

    def __init__(self, scores: UrlScores) -> None:
        self._scores = scores

    @cached_property
    def reasons(self) -> dict[int, list[str]]:
        positions = np.flatnonzero(self._scores.alerts)
        return dict(zip(positions.tolist(), self._scores.explain_all(positions).to_list(), strict=True))


class Places:
    """The URLs and hosts that have been judged. One call of `judge` costs about as much for hundreds as for one."""

    def __init__(self, model: Model, own_domains: Sequence[str]) -> None:
        self._model, self._own_domains = model, own_domains
        self._judged: dict[str, tuple[Place, _Call]] = {}

    @classmethod
    def of(cls, model: Model, own_domains: tuple[str, ...]) -> "Places":
        """Return those that this process has judged lately with this model."""
        latest: dict[tuple[str, ...], Places] = model.load_once("places of mail", dict)
        if own_domains not in latest or len(latest[own_domains]._judged) > _MOST_REMEMBERED:
            latest[own_domains] = cls(model, own_domains)
        return latest[own_domains]

    def judge(self, urls: Iterable[str], hosts: Iterable[str]) -> None:
        """Judge those of these that are new."""
        home_pages = (f"http://{host}/" for host in hosts if _HOST.fullmatch(host))
        new = [url for url in dict.fromkeys([*urls, *home_pages]) if url not in self._judged]
        if not new:
            return
        scores = UrlModel.of(self._model).judge(pl.Series(new), self._own_domains)
        names = scores.parts["host"]
        has_ending = has_known_ending(names) | names.str.contains(r"\.(example|test)$")
        rows = scores.parts.with_columns(
            position=pl.int_range(pl.len()),
            margin=pl.Series(take_log_odds(scores.scores.astype(float)) - take_log_odds(np.array(scores.threshold))),
            imitated=pl.when(IMITATES_BRAND | IMITATES_OWN).then(BRAND),
            imitates_own=IMITATES_OWN,
            is_long_lived="is_established",
            is_routable=has_ending & names.str.contains(".", literal=True),
        )
        call = _Call(scores)
        for url, row in zip(new, rows.select(Place._fields).iter_rows(), strict=True):
            self._judged[url] = Place(*row), call

    def get_link(self, url: str) -> Place:
        """Return a link that has been judged."""
        return self._judged[url][0]

    def get_host(self, host: str) -> Place | None:
        """Return the host's home page, or None if the text was no host name."""
        return self.get_link(f"http://{host}/") if _HOST.fullmatch(host) else None

    def explain_link(self, url: str) -> list[str]:
        """Return `url`'s reasons for a link on which it alerts."""
        place, call = self._judged[url]
        return call.reasons.get(place.position, [])

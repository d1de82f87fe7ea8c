"""What a detector declares in its `spec.py`. Every scan reads all specs, so they import nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from threatsift.records.needs import Kind, Offer


@dataclass(frozen=True)
class Method:
    """One way to judge. `path` is `module:Class`, from the `detectors` package."""

    path: str
    consumes: tuple[Kind, ...]
    # Whether one instance judges a timeline of several sources. If not, each source gets its own.
    joins: bool = False
    # Whether `--all` leaves out the hosts on which it has nothing, which calibration must then count.
    lists_only_suspects: bool = False


@dataclass(frozen=True)
class Spec:
    """What a detector can run, and which of its models is the default on each kind of input."""

    # By the `takes` of a model.
    methods: Mapping[str, Method]
    # The bundled model for a kind, or for a table's view as in "flow rows". The first entry that an input
    # offers decides, and None keeps the detector off that input.
    defaults: Mapping[str, str | None]
    # These replace `defaults` where the user names the detector.
    when_named: Mapping[str, str | None] = field(default_factory=dict)
    # These replace both where `--intel` is given, and the detector then runs whichever others are chosen.
    with_indicators: Mapping[str, str | None] = field(default_factory=dict)
    # The detectors whose models it calls. Where the user chooses one of those, it runs too.
    uses: tuple[str, ...] = ()
    runs_live: bool = False
    # Whether its titles leave the verdict unsaid, so that it must be shown beside them.
    shows_verdict: bool = False
    # Detectors are run and listed by this, and then by name.
    order: int = 100

    def choose_default(self, offer: Offer, is_named: bool, has_indicators: bool = False) -> str | None:
        """Name the bundled model that runs on an input with this offer, if any does."""
        offered = {*offer.kinds, *(f"{view} rows" for view in offer.views)}
        choices = (has_indicators and self.with_indicators) or (is_named and self.when_named) or self.defaults
        return next((model for kind, model in choices.items() if kind in offered), None)

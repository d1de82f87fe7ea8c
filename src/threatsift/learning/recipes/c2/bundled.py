"""The bundled `c2` model."""

from dataclasses import replace
from pathlib import Path

from threatsift.learning.data.labelled_captures import find_captures
from threatsift.learning.data.labelled_tables import Labelling, Say
from threatsift.learning.recipes.bundles import Built, Bundle, bundled
from threatsift.learning.recipes.c2 import channel_weights, folds
from threatsift.learning.recipes.c2.cases import load_cases
from threatsift.learning.recipes.c2.recipe import FALSE_ALARMS, PROTOCOL, model_fields

_SOURCES = [
    (
        "CTU captures, CTU-13 and IoT-23",
        "Stratosphere Laboratory, CTU Prague; Garcia et al.",
        "GPL-2.0 and LGPL-2.1 repositories; citation requested",
        "labels.csv",
    ),
    (
        "Infections from malware-traffic-analysis.net",
        "Brad Duncan; copies and labels by third parties",
        "That site's terms",
    ),
    ("ANY.RUN sandbox runs", "Selected and labelled by Corelight", "BSD-style; ANY.RUN's terms not checked"),
    ("Practical Packet Analysis captures", "Chris Sanders", "Free to use with citation"),
    ("USTC-TFC2016", "Wang et al., ICOIN 2017", "MPL-2.0"),
    ("Application samples, presumed benign", "Contributors to nDPI and NFStream", "LGPL-3.0"),
    ("IoT Sentinel, presumed benign", "Miettinen et al., ICDCS 2017", "MIT copy; original terms not checked"),
    ("Office flows and a cloud server's log, presumed benign", "UNB; Active Countermeasures", "MIT-style; GPL-3.0"),
    (
        "Infections with DNS, HTTP and TLS",
        "Brad Duncan; Josh Stroschein; Unit 42; Samir Bousseaden; authors of two lab repositories",
        "Mostly none stated; no packet of theirs is shipped",
    ),
    (
        "Captures of 69 publishers, presumed benign",
        "Authors of course and lab repositories; Kurose and Ross; Campos and OConnor, CSET 2021; and others",
        "Mostly none stated; no packet of theirs is shipped",
    ),
    ("Popular sites", "Cisco Umbrella; Tranco (Le Pochat et al., 2019); published by the MISP project", "CC0"),
]
# A fifth of the families and of the benign publishers, drawn before any sign was designed.
_SET_ASIDE = (
    "trickbot", "formbook", "transparent tribe", "globeimposter", "java rat", "locky", "deepred", "lokibot",
    "AgarwalTejas", "kobe6672823", "Slo-J42", "apurvaingale36", "Pratima13", "Sana1610", "ohuod-mohammed",
    "ivangcruz", "sayconesta", "Anu19G", "KristovZander", "jojonium", "S-kailas", "amalnathtk93-bit",
)  # fmt: skip


def c2(data: Path, say: Say) -> Built:
    captures = find_captures([str(data / "traffic"), str(data / "captures")], Labelling(), say)
    cases = load_cases(captures, Labelling())
    aside = [case for case in cases if folds.group_of(case.capture) in _SET_ASIDE]
    design = [case for case in cases if folds.group_of(case.capture) not in _SET_ASIDE]
    in_folds = folds.cross_validated(design, FALSE_ALARMS)
    with_payloads = [each for each in in_folds if Path(each.case.capture.path).is_relative_to(data / "traffic")]
    without = [each for each in in_folds if Path(each.case.capture.path).is_relative_to(data / "captures")]
    results = {
        "families and benign publishers set aside before its design, per capture": folds.judged_by(
            *channel_weights.fit(design, FALSE_ALARMS), aside
        ),
        f"{PROTOCOL}, on the captures with payloads that guided its design": with_payloads,
        f"{PROTOCOL}, on the headers and conn logs that guided its design": without,
    }
    weights, threshold = channel_weights.fit(cases, FALSE_ALARMS)
    model = bundled(
        "c2",
        _SOURCES,
        description="Hosts that talk to malware controllers. Many of its training addresses are model-labelled.",
        results=[folds.scored(judged).result(protocol) for protocol, judged in results.items()],
        **model_fields(replace(weights, families=channel_weights.family_profiles(cases)), threshold),
    )
    return model, {}


MODELS = {"c2": Bundle(c2)}

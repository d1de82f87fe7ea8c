"""The bundled `c2` model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from threatsift.learning.data.labelled_captures import LabelledCapture, find_captures
from threatsift.learning.data.labelled_tables import Labelling, Say
from threatsift.learning.recipes.bundles import Built, Bundle, describe_bundled
from threatsift.learning.recipes.c2 import channel_weights, folds
from threatsift.learning.recipes.c2.cases import GradedCapture, load_cases
from threatsift.learning.recipes.c2.recipe import FALSE_ALARMS, PROTOCOL, list_model_fields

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
    (
        "Days of logs, benign and infected",
        "DigitalCorpora and the Zeek project; Active Countermeasures; Stratosphere Laboratory; Open Threat Research "
        "Forge; Google; Stamus Networks; and authors of small repositories",
        "GPL, Apache-2.0 or none stated; no record of theirs is shipped",
    ),
    (
        "Windows networks, benign and infected",
        "elcabezzonn; the Zeek and Scapy projects; BruteShark; Unit 42; Corelight",
        "BSD-style, GPL, ISC or none stated; no packet of theirs is shipped",
    ),
    ("Popular sites", "Cisco Umbrella; Tranco (Le Pochat et al., 2019); published by the MISP project", "CC0"),
]
_FOLDERS = {
    "traffic": "captures with payloads",
    "windows": "captures with payloads",
    "captures": "headers and conn logs",
    "networks": "sets of logs",
}
# A fifth of the families and of the benign publishers, drawn before any sign was designed.
_SET_ASIDE = (
    "trickbot", "formbook", "transparent tribe", "globeimposter", "java rat", "locky", "deepred", "lokibot",
    "AgarwalTejas", "kobe6672823", "Slo-J42", "apurvaingale36", "Pratima13", "Sana1610", "ohuod-mohammed",
    "ivangcruz", "sayconesta", "Anu19G", "KristovZander", "jojonium", "S-kailas", "amalnathtk93-bit",
)  # fmt: skip


# The same networks, as the listings of `captures` and of `networks` name them.
_PUBLISHERS = {"ctu-campus": "stratosphere", "ctu-sme": "stratosphere", "ctu-home": "stratosphere", "cloud": "activecm"}


def list_captures(data: Path, say: Say) -> list[LabelledCapture]:
    """List the labelled traffic. An infection that several folders hold counts once, in its fullest copy."""
    found = {name: find_captures([str(data / name)], Labelling(), say) for name in _FOLDERS}
    # Its attacks are no control traffic, and its Zeek logs hold no connections.
    windows = [each for each in found["windows"] if Path(each.path).parent.name in ("benign", "malware")]
    fuller = [*windows, *found["networks"]]
    copied = {text for each in fuller if each.infected for text in (each.origin, *each.other_paths)}
    others = [each for each in (*found["traffic"], *found["captures"]) if copied.isdisjoint((each.origin, each.path))]
    return [replace(each, network=_PUBLISHERS.get(each.network, each.network)) for each in (*others, *fuller)]


def measure(cases: Sequence[GradedCapture], data: Path) -> dict[str, list[folds.JudgedCapture]]:
    """Judge the cases in folds, apart from those that are set aside, and group them as the model's card does."""
    design = [case for case in cases if folds.name_group(case.capture) not in _SET_ASIDE]
    results = defaultdict(list)
    for judged in folds.cross_validate(design, FALSE_ALARMS):
        folder = Path(judged.case.capture.path).relative_to(data).parts[0]
        results[f"{PROTOCOL}, on the {_FOLDERS[folder]} that guided its design"].append(judged)
    return dict(sorted(results.items()))


def build(data: Path, say: Say) -> Built:
    """Measure `c2` on traffic that it was not fitted on, and then fit it on all."""
    cases = load_cases(list_captures(data, say), Labelling())
    aside = [case for case in cases if folds.name_group(case.capture) in _SET_ASIDE]
    design = [case for case in cases if folds.name_group(case.capture) not in _SET_ASIDE]
    protocol = "families and benign publishers set aside before its design, per capture"
    results = {protocol: folds.judge_cases(*channel_weights.fit(design, FALSE_ALARMS), aside), **measure(cases, data)}
    weights, threshold = channel_weights.fit(cases, FALSE_ALARMS)
    model = describe_bundled(
        "c2",
        _SOURCES,
        description="Hosts that talk to malware controllers. Many of its training addresses are model-labelled.",
        results=[folds.summarise(judged).to_result(protocol) for protocol, judged in results.items()],
        **list_model_fields(replace(weights, families=channel_weights.list_family_profiles(cases)), threshold),
    )
    return model, {}


MODELS = {"c2": Bundle(build)}

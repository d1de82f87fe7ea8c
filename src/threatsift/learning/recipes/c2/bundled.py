"""The bundled `c2` model."""

from dataclasses import replace
from pathlib import Path

from threatsift.learning.data.labelled_captures import find_captures
from threatsift.learning.data.labelled_tables import Labelling, Say
from threatsift.learning.recipes.bundles import Built, Bundle, bundled
from threatsift.learning.recipes.c2 import channel_weights
from threatsift.learning.recipes.c2.recipe import FALSE_ALARMS, PROTOCOL, model_fields, networks_left_out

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
]


def c2(data: Path, say: Say) -> Built:
    cases = channel_weights.load_cases(find_captures([str(data / "captures")], Labelling(), say), Labelling())
    # Hancitor is the unseen family. It gives only the profile behind "resembles", which moves no score.
    learnable = [case for case in cases if case[0].family != "Hancitor"]
    weights, threshold = channel_weights.fit(learnable, FALSE_ALARMS)
    model = bundled(
        "c2",
        _SOURCES,
        description="Hosts that talk to malware controllers. Many of its training addresses are model-labelled.",
        results=[networks_left_out(cases, learnable, FALSE_ALARMS).result(PROTOCOL)],
        **model_fields(replace(weights, families=channel_weights.family_profiles(cases)), threshold),
    )
    return model, {}


MODELS = {"c2": Bundle(c2)}

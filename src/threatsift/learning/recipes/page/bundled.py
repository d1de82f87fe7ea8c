"""The bundled `page` model."""

from pathlib import Path

from threatsift.detectors.page.model.ensemble import Ensemble
from threatsift.learning.data.labelled_pages import load_collections
from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.fitting.exporting import pack_arrays
from threatsift.learning.recipes.bundles import Built, Bundle, describe_bundled
from threatsift.learning.recipes.page.collectors import Collection, measure_by_collector
from threatsift.learning.recipes.page.ensemble import INPUTS
from threatsift.learning.recipes.page.script_pages import measure_script_pages
from threatsift.models.folder import WEIGHTS

_PAGES = [
    (
        "Phishing and benign pages of 2022",
        "Collector not stated; from watanabe-baketsu/setfit_phishing, apparently part of a Kaggle set by huntingdata11",
        "None stated; the pages belong to their authors",
        "html2022.parquet",
    ),
    (
        "PhishIntention, as extracted text",
        "Liu et al., USENIX Security 2022; text extracted by the authors of onur-demirel/Phishing-Detection",
        "None stated",
        "phishintention_text.parquet",
    ),
    (
        "Formasaurus, presumed benign",
        "The Formasaurus authors",
        "MIT; the pages are their authors'",
        "formasaurus_benign.parquet",
    ),
    (
        "Phishing pages of 2024",
        "PhishTank and PhishStats, saved by Hriday Duddu",
        "None stated; the pages belong to their authors",
        "phishblitz2024.parquet",
    ),
    (
        "Script-drawn and ClickFix pages",
        "Hriday Duddu; ClickGrab (MHaggis), from URLhaus. Simulations by youtu-xz, boredchilada and John Hammond "
        "are only tested on",
        "Apache-2.0 for ClickGrab, MIT for boredchilada's, otherwise none stated",
        "other_malicious.parquet",
    ),
    (
        "Login and sign-up pages, presumed benign",
        "Mozilla's Fathom corpus",
        "MPL-2.0; the pages are their authors'",
        "fathom_benign.parquet",
    ),
    (
        "Articles, shops, forums and manuals, presumed benign",
        "WCXB (Foley, 2026); Trafilatura's evaluation pages (Barbaresi, ACL 2021)",
        "CC BY 4.0; Apache-2.0. The pages are their authors'",
        "deep_benign.parquet",
    ),
]


def build_page(data: Path, say: Say) -> Built:
    """Measure the model with each collector left out, and then learn from all the captured pages."""
    pages = load_collections([data / "pages" / file for *_, file in _PAGES]).drop_repeats()
    collection = Collection.of(pages)
    threshold, results = measure_by_collector(collection, data, say)
    arrays = collection.fit(collection.is_captured)
    results += measure_script_pages(Ensemble(arrays, INPUTS), threshold, data)
    model = describe_bundled(
        "page", _PAGES, description="Phishing and attacks by script, by a page's text, structure, scripts and hosts.",
        takes="pages", kind="ensemble", threshold=threshold, false_alarm_unit="page", features=list(INPUTS),
        parameters={"reads_scripts": True}, results=results,
    )  # fmt: skip
    return model, {WEIGHTS: pack_arrays(arrays)}


MODELS = {"page": Bundle(build_page)}

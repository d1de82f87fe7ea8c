"""The bundled `page` model."""

from pathlib import Path

from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.recipes.bundles import Built, Bundle, as_trained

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
]


def page(data: Path, say: Say) -> Built:
    return as_trained("page", data / "pages", say, _PAGES, "Phishing pages, by their text and structure.", folds=5)


_OUTSIDE = ["pages/phishblitz2024.parquet", "pages/fathom_benign.parquet", "pages/deep_benign.parquet"]
MODELS = {"page": Bundle(page, {"a set of three other collections": _OUTSIDE})}

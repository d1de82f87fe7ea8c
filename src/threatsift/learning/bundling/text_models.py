"""The bundled models for commits and pages: what `train` makes of the public data, with its credits."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from threatsift.learning.bundling.bundles import Built, bundled
from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.recipes import recipe_for
from threatsift.learning.recipes.interface import Training

_PATCHES = [
    (
        "PatchRNN",
        "Sun Security Laboratory, George Mason University; Wang et al., MILCOM 2021 and DSN 2021",
        "Apache-2.0 repository, but it overlaps PatchDB, which is for non-commercial research: ask SunLab first",
        "patchrnn_c.parquet",
    ),
    (
        "Advisory fixes in 30 projects; the negatives are presumed",
        "PyPA; the Go security team; SAP (Ponta et al., 2019); Reis and Abreu; CVEfixes (Bhandari et al.); OpenSSF",
        "CC-BY-4.0, Apache-2.0 and MIT lists; the commits stay under their projects' licences",
        "advisory_multilang.parquet",
    ),
]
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


def _built(name: str, data: Path, say: Say, sources: list[Any], description: str, **options: Any) -> Built:
    detector = name.partition("-")[0]
    trained = recipe_for(detector).train(Training(detector, [str(data)], Path(name), say, **options))
    fields = asdict(trained.model) | {"description": description}
    for given in ("folder", "name", "detector", "training_data"):
        del fields[given]
    return bundled(name, sources, **fields), trained.files


def patch(data: Path, say: Say) -> Built:
    return _built("patch", data / "patches", say, _PATCHES, "Commits that fix a vulnerability.", folds=5)


def patch_gru(data: Path, say: Say) -> Built:
    description = "Security fixes, by the GRU of Alam and Fitrianah (2025). It runs only when named."
    return _built("patch-gru", data / "patches", say, _PATCHES, description, kind="gru", folds=5)


def page(data: Path, say: Say) -> Built:
    return _built("page", data / "pages", say, _PAGES, "Phishing pages, by their text and structure.", folds=5)

"""The bundled `patch` models."""

from pathlib import Path

from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.recipes.bundles import Built, Bundle, train_bundled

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
_HISTORIES = (
    "Advisory fixes in 152 repositories, with their history; the negatives are presumed",
    "PyPA; the Go security team; SAP (Ponta et al., 2019); Reis and Abreu; CVEfixes (Bhandari et al.); CISA; "
    "the Ruby Advisory Database; RustSec",
    "CC-BY-4.0, CC0, Apache-2.0, MIT and public-domain lists; the commits stay under their projects' licences",
    "advisory_history.parquet",
)


def build_patch(data: Path, say: Say) -> Built:
    """Train the default model on all three sources."""
    sources = [*_PATCHES, _HISTORIES]
    return train_bundled("patch", data / "patches", say, sources, "Commits that fix a vulnerability.", folds=5)


def build_patch_gru(data: Path, say: Say) -> Built:
    """Train the published network on the sources without histories."""
    description = "Security fixes, by the GRU of Alam and Fitrianah (2025). It runs only when named."
    return train_bundled("patch-gru", data / "patches", say, _PATCHES, description, kind="gru", folds=5)


MODELS = {"patch": Bundle(build_patch), "patch-gru": Bundle(build_patch_gru)}

"""Measuring the bundled model on the pages that attack by script. Nothing is learned from them."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from threatsift.detectors.page.evidence import weigh
from threatsift.detectors.page.model.ensemble import Ensemble
from threatsift.detectors.page.model.features import measure
from threatsift.detectors.page.readings import gather_evidence, take_readings
from threatsift.inputs.interface import group_into_batches
from threatsift.learning.recipes.interface import Scored
from threatsift.records.pages import Page

# Nobody looked at these until the rules were final, nor at half of the largest source.
_SET_ASIDE, _HALF_SET_ASIDE = ("scam-popups-museum", "wordpress-malware", "recipe-scrapers", "gne"), "vxunderground"


def measure_script_pages(ensemble: Ensemble, threshold: float, data: Path) -> list[dict[str, Any]]:
    """Judge the pages as a scan does, with their URL where that is known."""
    table, scores = pl.read_parquet(data / "script-pages/scripts.parquet"), []
    for pages in group_into_batches((Page("", html, url) for html, url in table.select("html", "url").iter_rows()), 64):
        measured, documents, structures = measure(pages)
        evidence = gather_evidence(pages, take_readings(measured, documents, structures))
        judged = zip(ensemble.judge(measured)[0], measured.no_content, evidence, strict=True)
        scores += [weigh(*page, threshold).score for page in judged]
    is_odd = pl.Series([zlib.crc32(html.encode()) % 2 == 1 for html in table["html"]])
    is_aside = (table["source"].is_in(_SET_ASIDE) | ((table["source"] == _HALF_SET_ASIDE) & is_odd)).to_numpy()
    labels, families = table["label"].to_numpy(), (table["source"] + ", " + table["kind"]).to_numpy()
    parts = {"set aside before the rules were written": is_aside, "which guided the rules": ~is_aside}
    return [
        Scored(labels[part], np.array(scores)[part], families[part], threshold).to_result(f"script pages, {name}")
        for name, part in parts.items()
    ]

"""The bundled `dns` model."""

import csv
import zlib
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from threatsift.engine.api import scan
from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.recipes.bundles import Built, Bundle, describe_bundled
from threatsift.learning.recipes.dns import fitting
from threatsift.learning.recipes.dns.recipe import list_model_fields, score_names
from threatsift.learning.recipes.interface import Scored
from threatsift.models.folder import Model, save_model

_SOURCES = [
    (
        "Generated names of 56 families",
        "Johannes Bader; andrewaeva/DGA; 360 Netlab; Cucchiarelli et al., doi:10.1016/j.eswa.2020.114551",
        "GPL-2.0; none stated; MIT; for research, with citation. No name of theirs is shipped",
    ),
    ("Alexa's top 100,000 of about 2016", "zer0h/top-1000000-domains", "None stated; only counts of runs are shipped"),
    ("Popular sites", "Cisco Umbrella; Tranco (Le Pochat et al., 2019); published by the MISP project", "CC0"),
    (
        "Tunnels, used to check the rules",
        "F. Korving, doi:10.34190/iccws.18.1.962; the authors of GraphTunnel; Brad Duncan",
        "MIT; citation requested; none stated. No packet of theirs is shipped",
    ),
]
_TOOLS_SET_ASIDE = ("dns2tcp", "OzymanDNS")


def _is_set_aside(group: str) -> bool:
    """Say whether a family or a benign publisher is in the third that was drawn before anything was designed."""
    return zlib.crc32(group.encode()) % 3 == 0


def _load_names(folder: Path) -> pl.DataFrame:
    generated = pl.read_parquet(folder / "dga.parquet").select(name="domain", label=True, family="family")
    popular = (
        pl.read_parquet(folder / file).select(name="domain", label=False, family=pl.lit("benign"))
        for file in ("popular.parquet", "popular-recent.parquet")
    )
    names = fitting.keep_distinct_labels(pl.concat([generated, *popular]))
    return pl.concat([names.filter(~pl.col("label")), fitting.cap_families(names.filter("label"))])


def _measure_on_names(names: pl.DataFrame) -> list[dict[str, Any]]:
    families = names.filter("label")["family"].unique().sort().to_list()
    aside, design = ([each for each in families if _is_set_aside(each) == side] for side in (True, False))
    is_spare = ~pl.col("label") & (pl.int_range(pl.len()).over("label") < pl.len().over("label") // 5)
    is_aside, results = pl.col("family").is_in(aside), []
    parts = {"families set aside before its design": aside}
    parts |= {f"third {n + 1} of the families that guided its design, held out": design[n::3] for n in range(3)}
    for protocol, held_out in parts.items():
        is_test = is_spare | pl.col("family").is_in(held_out)
        fitted = fitting.fit(names.filter(~is_test & ~is_aside))
        results.append(score_names(fitted, names.filter(is_test)).to_result(f"{protocol}, per name"))
    return results


def _measure_on_captures(folder: Path, model: Model) -> list[dict[str, Any]]:
    """Measure on captures. A tunnel is found if its client is named; any alert on a benign one is false."""
    sides: dict[bool, list[tuple[bool, float, str]]] = {True: [], False: []}
    for row in csv.DictReader((folder / "labels.csv").read_text("utf-8").splitlines()):
        is_tunnel = row["label"] == "dns-tunnel"
        if is_tunnel or row["label"] == "benign":
            found = list(
                scan(folder / row["path"], models=[model.reference], include_all=True, on_input=lambda _: None)
            )
            if is_tunnel:
                found = [each for each in found if each.subject == row["infected_host"] and each.peer]
            score = max((each.score for each in found), default=0.0)
            is_aside = row["family"] in _TOOLS_SET_ASIDE if is_tunnel else _is_set_aside(row["publisher"])
            sides[is_aside].append((is_tunnel, score, row["family"] if is_tunnel else "benign"))
    return [
        Scored(labels, scores, families, model.threshold).to_result(f"tunnel tools and benign publishers {words}")
        for side, words in ((True, "set aside before its design"), (False, "that guided its design"))
        for labels, scores, families in [map(np.array, zip(*sides[side], strict=True))]
    ]


def build_dns(data: Path, say: Say) -> Built:
    """Learn from all the public names, and measure on captures and on families left out."""
    names = _load_names(data / "traffic/domains")
    fitted = fitting.fit(names)
    description = "DNS tunnels, by set rules, and generated names, by their spelling and their failures."
    model, files = (
        describe_bundled("dns", _SOURCES, description=description, **list_model_fields(fitted)),
        fitted.export_files(),
    )
    with TemporaryDirectory() as scratch:
        draft = replace(model, folder=Path(scratch) / model.name)
        save_model(draft, files)
        return replace(
            model, results=[*_measure_on_captures(data / "traffic", draft), *_measure_on_names(names)]
        ), files


MODELS = {"dns": Bundle(build_dns)}

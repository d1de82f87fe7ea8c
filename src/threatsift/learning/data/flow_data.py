"""Finding the public flow data sets in a folder by their columns and labels, whatever the files are called."""

from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.inputs.rows.views import FlowView, UnswView, View
from threatsift.learning.data.labelled_tables import LabelledTable, Labelling, Say, load_tables, open_each_table
from threatsift.learning.data.labels import LABEL_COLUMNS
from threatsift.records.settings import Settings

_FAMILIES_2019 = [
    "DNS", "LDAP", "MSSQL", "NetBIOS", "NTP", "Portmap", "SNMP", "SSDP", "Syn", "TFTP", "UDP", "UDPLag", "WebDDoS",
]  # fmt: skip


def _load(folder: Path, view: type[View], say: Say) -> list[LabelledTable]:
    tables = open_each_table([str(folder)], Settings())
    names = [name for name, table in tables if view.fits(table) and table.find(*LABEL_COLUMNS)]
    return load_tables(names, Labelling(), say, most_rows=2_000_000) if names else []


def load_cic(folder: Path, say: Say) -> tuple[list[LabelledTable], list[LabelledTable]]:
    """Load the tables of CIC-DDoS2019, and the other CIC tables."""
    tables = _load(folder, FlowView, say)
    is_recent = [table.families.is_in(_FAMILIES_2019).any() for table in tables]
    recent, older = (
        [table for table, found in zip(tables, is_recent, strict=True) if found == wanted] for wanted in (True, False)
    )
    return recent, older


def load_unsw(folder: Path, say: Say) -> list[LabelledTable]:
    """Load the tables of UNSW-NB15."""
    return _load(folder, UnswView, say)


def keep_flood_rows(labels: Array, families: Array) -> Array:
    """Mark the benign rows and the floods, and leave the other attacks unmarked."""
    names = pl.Series(families, dtype=pl.String)
    return np.asarray((labels == 0) | (names.is_in(_FAMILIES_2019) | names.str.contains("(?i)dos")).to_numpy())

"""What ransomware does to the files on a share: it renames, replaces or overwrites them, and leaves notes."""

import polars as pl

from threatsift._util.times import HOUR_US, MINUTE_US
from threatsift.detectors.spread.signs import ACTOR, COLUMNS, SIGNS, TARGET
from threatsift.tables.table import Rows

col = pl.col
# What people make, and ransomware is after.
_DOCUMENTS = """doc docx docm dot dotx odt rtf txt md pdf xls xlsx xlsm xlsb ods ppt pptx odp vsd vsdx one pub mpp msg
eml pst jpg jpeg png gif bmp tif tiff heic webp svg psd ai indd dwg dxf mp3 mp4 mov avi wav mkv accdb mdb""".split()  # noqa: SIM905
# What archivers, editors, downloads, converters and jobs that work through a folder rename a file to.
_WORKING_FILES = """zip 7z rar gz tgz bz2 xz zst lz4 tar cab tmp temp bak backup old orig new sav save swp wbk asd part
partial filepart crdownload download done ok processed imported sent archived err error failed log csv xml json html htm
dat bin db lnk url ini dng raw avif jxl m4a m4v flac ogg opus webm epub xps p7m p7s sig""".split()  # noqa: SIM905
_NOTE = r"\.(txt|html?|hta|rtf|url)$"
_USUAL_IN_EACH_FOLDER = r"^(index|default|license|copying|cmakelists|requirements|robots)\."
# How close the steps on one file follow each other.
_SOON_US = 2 * MINUTE_US
_PAIR = [*ACTOR, *TARGET]
_FEWEST_CHANGES = min(SIGNS[name].fewest for name in ("renamed", "replaced", "overwritten", "note"))
_LONGEST_PATH = 400

# A backup reads every file, so reads are the first to go from a full table.
TABLE = Rows(
    what="spread's actions on files",
    group=_PAIR,
    lasts_us=2 * HOUR_US,
    worth=24 * (col("action") != "read"),
    matters=col("action") != "read",
    host="src_low",
)


def extract_actions(events: pl.DataFrame) -> pl.DataFrame:
    """Return the events that read or change a file, with its path in lower case."""
    is_wanted = col("action").is_in(["read", "write", "create", "create folder", "rename", "delete"])
    paths = col("name", "old_name").str.tail(_LONGEST_PATH).str.to_lowercase()
    rows = events.filter(is_wanted, col("name").is_not_null())
    return rows.select(*_PAIR, "time_us", "source", "dst_port", "action", paths)


def find_encryption(actions: pl.DataFrame) -> pl.DataFrame:
    """Return a sign for each file that may have been encrypted, and for each copy of what may be a note."""
    actions = actions.filter((col("action") != "read").sum().over(ACTOR) >= _FEWEST_CHANGES)
    if actions.is_empty():
        return pl.DataFrame()
    actions = actions.sort("time_us", "name", "action")
    written = actions.filter(col("action").is_in(["create", "write"]))
    found = {
        "renamed": _find_renamed(actions, written),
        "replaced": _find_replaced(actions, written),
        "overwritten": _find_overwritten(actions, written),
    }
    found["note"] = _find_notes(actions, written, pl.concat(found[name][ACTOR] for name in ("renamed", "replaced")))
    times = {"first_us": col("time_us"), "last_us": col("time_us"), "count": pl.lit(1, pl.Int64)}
    signs = (rows.with_columns(**times, sign=pl.lit(name), item="name") for name, rows in found.items())
    return pl.concat(rows.select(COLUMNS) for rows in signs).unique([*_PAIR, "sign", "item"], maintain_order=True)


def read_ending(path: str) -> pl.Expr:
    """Return what follows the last dot in a file's name."""
    return col(path).str.extract(r"\.([^.\\]+)$")


def _has_unknown_ending(path: str) -> pl.Expr:
    # Short numbers are those of rotated logs and of an archive's volumes, and eight digits are a date.
    ending = read_ending(path)
    return ~ending.is_in(_DOCUMENTS + _WORKING_FILES) & ~ending.str.contains(r"^(\d{1,3}|\d{8}|.*~)$")


def _keep_near(rows: pl.DataFrame, others: pl.DataFrame, key: str, is_after: bool = False) -> pl.DataFrame:
    """Keep the rows that have one of the others, with the same hosts and key, close by or shortly before them."""
    near = rows.join_asof(
        others.select(*_PAIR, key, "time_us", is_near=True),
        on="time_us",
        by=[*_PAIR, key],
        strategy="backward" if is_after else "nearest",
        tolerance=_SOON_US,
        check_sortedness=False,
    )
    return near.filter("is_near").drop("is_near")


def _find_renamed(actions: pl.DataFrame, written: pl.DataFrame) -> pl.DataFrame:
    """Find documents that got an unknown ending, and other files that were rewritten and had one added."""
    rows = actions.filter(col("action") == "rename", _has_unknown_ending("name"))
    is_document = read_ending("old_name").is_in(_DOCUMENTS)
    # A program that saves a file under a temporary name has not read it before.
    extended = rows.filter(~is_document, col("name").str.starts_with(col("old_name") + "."))
    for earlier in (written, actions.filter(action="read")):
        extended = _keep_near(extended, earlier.with_columns(old_name="name"), "old_name", is_after=True)
    return pl.concat([rows.filter(is_document), extended])


def _find_replaced(actions: pl.DataFrame, written: pl.DataFrame) -> pl.DataFrame:
    """Find new files with an unknown ending, for which a document of that name was deleted."""
    stem = col("name").str.extract(r"^(.*\\)?([^.\\]*)", 0)
    deleted = actions.filter(col("action") == "delete", read_ending("name").is_in(_DOCUMENTS))
    created = written.filter(_has_unknown_ending("name"))
    return _keep_near(created.with_columns(stem=stem), deleted.with_columns(stem=stem), "stem")


def _find_overwritten(actions: pl.DataFrame, written: pl.DataFrame) -> pl.DataFrame:
    """Find documents that were read and then written. A program that edits many in turn keeps to one type."""
    documents = written.filter(read_ending("name").is_in(_DOCUMENTS))
    rows = _keep_near(documents, actions.filter(action="read"), "name", is_after=True)
    return rows.filter(read_ending("name").n_unique().over(_PAIR) >= 2)


def _find_notes(actions: pl.DataFrame, written: pl.DataFrame, encrypting: pl.DataFrame) -> pl.DataFrame:
    """Find a file that a host puts into many folders. One that copies or unpacks a tree puts others beside it."""
    folder, base = col("name").str.extract(r"^(.*)\\").fill_null(""), col("name").str.extract(r"([^\\]*)$")
    rows = written.with_columns(folder=folder, base=base).unique([*_PAIR, "name"], keep="first", maintain_order=True)
    new_folders = actions.filter(action="create folder").select(*_PAIR, folder="name")
    rows = rows.join(new_folders, [*_PAIR, "folder"], "anti")
    rows = rows.join(encrypting.unique().with_columns(encrypts=True), ACTOR, "left")
    notes = rows.filter(
        col("encrypts") | (pl.len().over(*_PAIR, "folder") == 1),
        col("base").str.contains(_NOTE) & ~col("base").str.contains(_USUAL_IN_EACH_FOLDER),
    )
    return notes.filter(pl.len().over(*ACTOR, "base") >= SIGNS["note"].fewest)

"""The bundled `mail` model."""

import re
import tomllib
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.learning.data.labelled_tables import Labelling, Say
from threatsift.learning.recipes.bundles import Built, Bundle, describe_bundled
from threatsift.learning.recipes.interface import Scored
from threatsift.learning.recipes.mail import fitting
from threatsift.learning.recipes.mail.recipe import load_examples

MESSAGES = "mail/messages.parquet"
_NOT_SHIPPED = "No message of theirs is shipped"
_SOURCES = [
    ("phishing-pot", "rf-peixoto and contributors", f"CC BY-NC 4.0. {_NOT_SHIPPED}"),
    ("email-corpus", "Lee Cheng Wei", f"MIT. {_NOT_SHIPPED}"),
    ("spam-archive", "GlitchyZorua", f"Use without restriction. {_NOT_SHIPPED}"),
    ("foff", "FOFF Milter contributors", f"MIT. {_NOT_SHIPPED}"),
    ("maintenance", "Network to Code's circuit-maintenance-parser", f"Apache-2.0. {_NOT_SHIPPED}"),
    ("usrp-users and blinux-list", "The lists' public archives", f"None stated. {_NOT_SHIPPED}"),
]
# These are kept out of the design and of `url`'s training, and so are half of the senders of the other two.
_SET_ASIDE, _HALF_SET_ASIDE = ("email-corpus", "maintenance", "blinux-list"), ("foff", "phishing-pot")
_FROM = re.compile(rb"^From:.*(?:\n[ \t].*)*", re.M | re.I)


def mark_set_aside(table: pl.DataFrame) -> Array:
    """Return for each public message whether it is set aside."""
    is_odd = pl.Series([zlib.crc32(_find_sender_key(raw)) % 2 == 1 for raw in table["raw"]])
    return (table["source"].is_in(_SET_ASIDE) | (table["source"].is_in(_HALF_SET_ASIDE) & is_odd)).to_numpy()


def _find_sender_key(raw: bytes) -> bytes:
    """Return the end of the sender's domain. It does not use the reader, so that no change to that moves the split."""
    header = _FROM.search(raw.partition(b"\n\n")[0])
    domains = re.findall(rb"@([\w.-]+)", header[0]) if header else []
    return b".".join(domains[-1].lower().split(b".")[-2:]) if domains else raw[:300]


def _select(scored: Scored, is_taken: Array) -> Scored:
    columns = {name: getattr(scored, name)[is_taken] for name in ("labels", "scores", "families")}
    return replace(scored, **columns)


def _label_sample(scored: Scored) -> Scored:
    """Return the scores of the messages in `sample.toml`, with their kinds as their families."""
    kinds = tomllib.loads(Path(__file__).with_name("sample.toml").read_text(encoding="utf-8"))
    rows = {row: kind for kind, own in kinds.items() for row in own}
    return replace(_select(scored, np.array(list(rows))), families=np.array(list(rows.values())))


def build_mail(data: Path, say: Say) -> Built:
    """Learn from all the public mail, and measure with each source left out."""
    examples = load_examples([str(data / MESSAGES)], Labelling())
    left_out, is_set_aside = fitting.score_left_out(examples), mark_set_aside(pl.read_parquet(data / MESSAGES))
    results = [
        _select(left_out, is_set_aside).to_result("each source left out, on the mail that is set aside"),
        _label_sample(left_out).to_result("each source left out, on a model-labelled sample of that mail"),
        left_out.to_result("each source left out, on all its mail, some of whose links `url` has learned"),
    ]
    description = "Malicious mail, by signs in its sender, links, wording and files."
    fields = fitting.list_model_fields(fitting.fit_weights(examples))
    return describe_bundled("mail", _SOURCES, description=description, results=results, **fields), {}


MODELS = {"mail": Bundle(build_mail)}

"""Training and measuring the model of mail, on labelled folders or on Parquet files of raw messages."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from threatsift.detectors.mail.weighing import Scale
from threatsift.errors import InputError
from threatsift.inputs.mail.parts import read_message
from threatsift.inputs.open_source import OpenSource
from threatsift.learning.data.labelled_tables import Labelling, Say
from threatsift.learning.data.labels import is_attack, label_by_folder, require_both_classes
from threatsift.learning.estimators import check_kind
from threatsift.learning.recipes.interface import Scored, Trained, Training
from threatsift.learning.recipes.mail import fitting
from threatsift.models.folder import Model
from threatsift.records.batches import MailBatch
from threatsift.records.mail import Mail
from threatsift.records.needs import Needs

# A message, whether it is unwanted, and its source.
Labelled = tuple[Mail, bool, str]


def train(training: Training) -> Trained:
    """Learn the weights, and measure them on a fifth of the senders' domains."""
    check_kind(training.kind or "logistic", ("logistic",))
    training.refuse("trials", "select", "smote", "features", "split_column")
    if training.false_alarms:
        raise InputError("mail alerts at a fixed number of points; set another rate afterwards with `calibrate`")
    examples = load_examples(training.data, training.labelling)
    require_both_classes(examples.table["label"], examples.table["source"])
    domains = (f"{training.seed} {family[0].evidence.mail.sender.domain}" for family in examples.families)
    is_test = np.array([zlib.crc32(domain.encode()) % 5 == 0 for domain in domains])
    if is_test.all() or not is_test.any():
        raise InputError("learning needs messages from more senders' domains, so that some can be held out")
    held_out = examples.take(is_test).score(Scale(fitting.fit_weights(examples.take(~is_test)), fitting.THRESHOLD))
    protocol = "a fifth of the senders' domains held out"
    fields = fitting.list_model_fields(fitting.fit_weights(examples))
    return Trained(
        training.describe_model(**fields, results=[held_out.to_result(protocol)]), {}, held_out.describe(protocol)
    )


def score(model: Model, data: Sequence[str], labelling: Labelling, say: Say) -> Scored:
    """Score labelled messages with a model."""
    return load_examples(data, labelling).score(Scale.of(model), model.threshold)


def load_examples(names: Sequence[str], labelling: Labelling) -> fitting.MailExamples:
    """Read labelled messages, and find their signs."""
    found = [each for name in names for each in (_read_folder if Path(name).is_dir() else _read_table)(name, labelling)]
    if not found:
        raise InputError(f"there is no labelled message in {', '.join(names)}")
    mails, labels, sources = zip(*found, strict=True)
    return fitting.MailExamples.of(mails, pl.DataFrame({"label": labels, "source": sources}))


def _read_folder(folder: str, labelling: Labelling) -> Iterator[Labelled]:
    for source, is_unwanted, word in label_by_folder(folder, labelling.benign):
        with OpenSource(source, labelling.read) as opened:
            for batch in opened.read_batches(Needs.of("mails")):
                if isinstance(batch, MailBatch):
                    yield from ((mail, is_unwanted, word) for mail in batch.mails)


def _read_table(name: str, labelling: Labelling) -> Iterator[Labelled]:
    try:
        table = pl.read_parquet(name)
        messages, labels = table["raw"].cast(pl.Binary), is_attack(table[labelling.column or "label"], labelling.benign)
    except (OSError, pl.exceptions.PolarsError):
        raise InputError(
            f"{name} is neither a folder of labelled folders nor a Parquet file with the columns `raw` and `label`"
        ) from None
    sources = table["source"] if "source" in table else [Path(name).name] * table.height
    for row, (raw, is_unwanted, source) in enumerate(zip(messages, labels, sources, strict=True)):
        if raw and is_unwanted is not None:
            yield read_message(raw, f"{name}, row {row + 1}"), is_unwanted, str(source)

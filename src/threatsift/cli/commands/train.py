"""`threatsift train`."""

import sys
from typing import Annotated, Literal

from typer import Argument, Option

from threatsift.cli import console, options
from threatsift.learning.api import train_and_save
from threatsift.models.folder import REPORT, check_destination
from threatsift.records.settings import Settings


def train(
    detector: Annotated[
        str,
        Argument(
            metavar="DETECTOR", autocompletion=options.complete_detector, help="The detector that the model is for."
        ),
    ],
    data: options.Data,
    output: options.Folder,
    kind: Annotated[
        str | None, Option("--kind", metavar="KIND", help="The kind of model; see docs/research/training.md.")
    ] = None,
    tune: Annotated[int, Option(metavar="TRIALS", min=0, help="Search this many settings.")] = 0,
    label: options.Label = None,
    benign: options.Benign = None,
    split: Annotated[
        Literal["random", "grouped", "temporal", "family", "dataset"], Option(help="What is held out for measuring.")
    ] = "random",
    by: Annotated[str | None, Option(metavar="COLUMN", help="The column of a grouped or temporal split.")] = None,
    folds: Annotated[int, Option(min=1, help="Cross-validate; 1 holds out a fifth.")] = 1,
    false_alarms: Annotated[
        float | None, Option(metavar="RATE", parser=options.parse_rate, help="Set the threshold to this rate.")
    ] = None,
    features: Annotated[
        str | None, Option(metavar="SET", help="The feature set; see docs/research/training.md.")
    ] = None,
    select: Annotated[
        str | None, Option(metavar="HOW", help="Keep this many features, or those that gwo or abc picks.")
    ] = None,
    smote: Annotated[bool, Option("--smote", help="Oversample the smaller class in each training fold.")] = False,
    audit: Annotated[bool, Option(help="Remove the columns that `audit` would.")] = True,
    preset: options.Preset = None,
    keep: options.Keep = None,
    seed: Annotated[int, Option(min=0, max=2**31, help="The seed of splits and models.")] = 0,
    vectors: options.Vectors = None,
    dialect: options.Dialect = None,
    date_order: options.DateOrder = None,
    config: options.Config = None,
) -> None:
    """Train a model on labelled data. It measures the model on data held out, and writes a model folder."""
    check_destination(output)
    from threatsift.learning.data.labelled_tables import Labelling
    from threatsift.learning.recipes.interface import Training

    labelling = Labelling(label, benign or (), Settings(dialect=dialect, date_order=date_order))
    training = Training(
        detector, data, output, console.complain, labelling,
        kind=kind, trials=tune, split=split, split_column=by, folds=folds, false_alarms=false_alarms,
        features=features, select=select, smote=smote, audit=audit, preset=preset, keep=keep or (), seed=seed,
        vectors=vectors,
    )  # fmt: skip
    _, report = train_and_save(training)
    report.print_to(sys.stdout)
    console.complain(f"wrote the model and its {REPORT} to {output}; use it with `scan --model {output}`")

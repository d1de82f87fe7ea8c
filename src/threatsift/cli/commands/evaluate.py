"""`threatsift evaluate`."""

from threatsift.cli import console, options
from threatsift.learning.api import measure_model
from threatsift.models.folder import load_model
from threatsift.records.settings import Settings


def evaluate(
    model: options.Model,
    data: options.Data,
    format: options.ReportFormat = "table",
    output: options.Output = None,
    label: options.Label = None,
    benign: options.Benign = None,
    dialect: options.Dialect = None,
    date_order: options.DateOrder = None,
    config: options.Config = None,
) -> None:
    """Measure a model on labelled data, at its own threshold."""
    loaded = load_model(model)
    console.refuse_to_overwrite(output, data)
    from threatsift.learning.data.labelled_tables import Labelling

    labelling = Labelling(label, benign or (), Settings(dialect=dialect, date_order=date_order))
    document, record = measure_model(loaded, data, labelling, console.complain, draw=format == "html")
    console.write_report(document, record, format, output)

"""`threatsift evaluate`."""

from dataclasses import replace
from pathlib import Path

from threatsift.cli import console, options
from threatsift.inputs.sources import expand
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
    from threatsift.learning.recipes import recipe_for
    from threatsift.output.report.documents import Document

    labelling = Labelling(label, benign or (), Settings(dialect=dialect, date_order=date_order))
    scored = recipe_for(loaded.detector).score(loaded, data, labelling, console.complain)
    trained_on = {part for entry in loaded.training_data for part in entry.get("files", entry["name"]).split()}
    if seen := sorted(trained_on & {Path(source.name).name for source in expand(data)}):
        warning = f"The model was trained on a file named {seen[0]}, so these figures may flatter it."
        scored = replace(scored, notes=[*scored.notes, warning])
    protocol = f"threshold {loaded.threshold:.4f}"
    document = Document(f"{loaded.name} on {', '.join(data)}", scored.sections(protocol, draw=format == "html"))
    record = {"model": loaded.name, "threshold": loaded.threshold, **scored.result(protocol)}
    console.write_report(document, record, format, output)

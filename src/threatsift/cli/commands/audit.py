"""`threatsift audit`."""

from typing import Annotated

from typer import Argument

from threatsift.cli import console, options
from threatsift.records.settings import Settings


def audit(
    tables: Annotated[list[str], Argument(metavar="TABLE...", help="Labelled CSV, JSON lines or Parquet files.")],
    label: options.Label = None,
    benign: options.Benign = None,
    format: options.ReportFormat = "table",
    output: options.Output = None,
    preset: options.Preset = None,
    keep: options.Keep = None,
    config: options.Config = None,
) -> None:
    """Find the columns that give a table's labels away. It scores the table with and without them."""
    console.refuse_to_overwrite(output, tables)
    from threatsift.learning.data.labelled_tables import Labelling
    from threatsift.learning.measuring.audit_report import audit_tables

    labelling = Labelling(label, benign or (), Settings())
    console.write_report(*audit_tables(tables, labelling, keep or (), preset, console.complain), format, output)

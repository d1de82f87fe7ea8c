"""`threatsift scan`."""

from importlib import import_module
from typing import Annotated, Literal, TextIO

from typer import Argument, Exit, Option

from threatsift.blocks import FindingBlock
from threatsift.cli import console, options
from threatsift.detectors.registry import Selection
from threatsift.findings import Finding
from threatsift.inputs.interface import ReadOptions
from threatsift.inputs.sources import expand
from threatsift.output.interface import Writer
from threatsift.scanning import Scan


def scan(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Files or folders; - is standard input.")],
    detector: options.Detectors = None,
    model: options.Models = None,
    include_all: Annotated[bool, Option("--all", help="Also list the scored items that are not alerts.")] = False,
    format: Annotated[Literal["table", "jsonl", "csv"], Option(help="How to write the findings.")] = "table",
    output: options.Output = None,
    range: Annotated[str | None, Option(metavar="A..B", help="The commits of a repository to scan.")] = None,
    together: Annotated[bool, Option("--together", help="Join rotated captures or logs into one timeline.")] = False,
    fetch: Annotated[bool, Option("--fetch", help="Fetch the URLs in a named list, and defanged ones.")] = False,
    allow_private: Annotated[bool, Option("--allow-private", help="Also fetch from private addresses.")] = False,
    dialect: options.Dialect = None,
    date_order: options.DateOrder = None,
) -> None:
    """Scan captures, flow logs and flow tables, each recognised by its content."""
    selection, read = (
        Selection(detector or (), model or ()),
        ReadOptions(dialect, date_order, range, fetch, allow_private),
    )
    console.refuse_to_overwrite(output, inputs)
    sources = list(expand(inputs))
    console.refuse_to_overwrite(output, (source.name for source in sources if source.must_be_read))
    alerts = trouble = False
    with console.text_output(output) as stream:
        writer = _writer(format, stream)
        with console.byte_progress(sources) as on_bytes:
            for record in Scan(selection, read, include_all, together, on_bytes).run(inputs, sources):
                if isinstance(record, Finding):
                    alerts |= record.alert
                    writer.finding(record)
                elif isinstance(record, FindingBlock):
                    alerts |= bool(record.alerts.any())
                    writer.block(record)
                else:
                    trouble |= console.report_problem(record)
                    writer.input(record)
        writer.close()
    raise Exit(console.EXIT_TROUBLE if trouble else console.EXIT_ALERTS if alerts else console.EXIT_CLEAN)


def _writer(format: str, stream: TextIO) -> Writer:
    writer: Writer = getattr(import_module(f"threatsift.output.{format}"), f"{format.title()}Writer")(stream)
    return writer

"""`threatsift flows`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from threatsift._util.files import write_file_atomically
from threatsift._util.phrases import format_count
from threatsift._util.threads import run_ahead
from threatsift.cli import console, options
from threatsift.errors import InputError, UsageError
from threatsift.inputs.sources import expand
from threatsift.records.settings import Settings


def flows(
    inputs: Annotated[
        list[str], Argument(metavar="CAPTURE...", help="Captures, flow logs or folders; - is standard input.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .parquet or .csv file.")],
    names: Annotated[bool, Option("--names", help="Add each server's name, from DNS, HTTP and TLS.")] = False,
    events: Annotated[
        str | None,
        Option(metavar="KIND", help="Write events instead, such as dns, http or tls; see docs/research/flows.md."),
    ] = None,
    exports: options.Exports = False,
    dialect: options.Dialect = None,
    log_format: options.LogFormat = None,
    date_order: options.DateOrder = None,
    timezone: options.Timezone = None,
    config: options.Config = None,
) -> None:
    """Write the flows or events of captures and logs as one table."""
    if output.suffix.lower() not in (".parquet", ".csv"):
        raise UsageError(f"{output} must end in .parquet or .csv")
    from threatsift.engine.flows import Metering
    from threatsift.output.flow_files import write_table

    sources, noun = list(expand(inputs)), f"{events} event" if events else "flow"
    console.refuse_to_overwrite(output, (source.name for source in sources))
    with write_file_atomically(output) as draft, console.show_byte_progress(sources) as on_bytes:
        settings = Settings(
            exports=exports,
            dialect=dialect,
            date_order=date_order,
            log_format=tuple(log_format or ()),
            timezone=timezone,
        )
        metering = Metering(settings, on_bytes)
        layout, frames = metering.export(sources, names, events)
        write_table(layout, run_ahead(frames, depth=1), draft, output.suffix.lower() == ".parquet")
        trouble = sum(map(console.report_problem, metering.reports))
        if not metering.count:
            raise InputError(f"no {noun}s were read, so {output} was not written")
    evicted = f"; {metering.evicted:,} were ended early because the flow table was full" if metering.evicted else ""
    skipped = "".join(f"; skipped {count:,} ({reason})" for reason, count in metering.skipped.most_common())
    console.complain(f"wrote {format_count(metering.count, noun)} to {output}{skipped}{evicted}")
    raise Exit(console.EXIT_TROUBLE if trouble else console.EXIT_CLEAN)

"""`threatsift hunt`."""

from typing import Annotated, Literal

from typer import Exit, Option

from threatsift.cli import console, options
from threatsift.engine.hunting import Hunt, list_contacts
from threatsift.errors import UsageError
from threatsift.records.settings import Settings


def hunt(
    state: options.EarlierState = None,
    host: Annotated[
        list[str] | None, Option(metavar="ADDRESS|NAME", help="What did this host or network do? Repeatable.")
    ] = None,
    peer: Annotated[
        list[str] | None,
        Option(metavar="NAME|ADDRESS", help="Who talked to this name, address or network? Repeatable."),
    ] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="From this date or time on, or for a span such as 7d.")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to this time, or the end of this date.")] = None,
    intel: options.Intel = None,
    include_all: Annotated[bool, Option("--all", help="With --intel, also list the weak contacts.")] = False,
    cases: options.Cases = False,
    format: Annotated[
        Literal["table", "jsonl", "csv", "html", "ocsf", "sarif", "blocklist"], Option(help="How to write the answer.")
    ] = "table",
    output: options.Output = None,
    allow: options.Allow = None,
    inside: options.Inside = None,
    timezone: options.Timezone = None,
    config: options.Config = None,
) -> None:
    """Search past traffic for a host, a peer or indicators."""
    from threatsift.output.formats.contacts import write_contacts
    from threatsift.output.ranking import RankingWriter
    from threatsift.output.writers import create_writer

    console.refuse_cases(cases, format)
    console.refuse_to_overwrite(output, [*(intel or ()), allow or ""])
    if format == "blocklist" and not intel:
        raise UsageError("a blocklist holds the peers of alerts, and contacts are none; give --intel, or use `cases`")
    settings = Settings(
        intel=tuple(intel or ()), include_all=include_all, cases=cases or format in ("table", "html"), allow=allow,
        inside=tuple(inside or ()), timezone=timezone,
    )  # fmt: skip
    hunting, status = Hunt(state, settings, host or (), peer or (), since, until), console.EXIT_CLEAN
    with console.open_text_output(output) as stream:
        if intel:
            records = list(hunting.find_listed())
            writer = create_writer(format, stream, settings, console.complain)
            if isinstance(writer, RankingWriter):
                writer.summary.scope = hunting.scope
            status = console.write_records(records, writer)
            writer.close()
        else:
            contacts = hunting.find_contacts()
            write_contacts(list_contacts(contacts), hunting.scope, format, stream)
    for note in hunting.notes:
        console.complain(note)
    raise Exit(status)

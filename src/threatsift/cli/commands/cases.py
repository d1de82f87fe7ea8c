"""`threatsift cases`."""

from typing import Annotated, Literal

from typer import Argument, Exit, Option

from threatsift.cli import console, options


def cases(
    wanted: Annotated[
        list[str] | None, Argument(metavar="[ID|HOST]...", help="Show only these cases, with all their reasons.")
    ] = None,
    state: options.EarlierState = None,
    include_all: Annotated[bool, Option("--all", help="Also list what is marked benign.")] = False,
    marks: Annotated[bool, Option("--marks", help="List the marks instead of the cases.")] = False,
    format: Annotated[
        Literal["table", "jsonl", "csv", "html", "ocsf", "sarif", "blocklist"], Option(help="How to write them.")
    ] = "table",
    output: options.Output = None,
    allow: options.Allow = None,
    inside: options.Inside = None,
    config: options.Config = None,
) -> None:
    """List the remembered cases, the new ones first. Those that are marked benign are left out."""
    from threatsift.engine.decisions import open_store
    from threatsift.memory.store.marks import MarkTable
    from threatsift.output.stored_cases import write_cases
    from threatsift.output.wording.mark_text import write_marks
    from threatsift.output.writers import create_writer
    from threatsift.records.settings import Settings
    from threatsift.triage.decisions import join_findings, list_findings, select_cases

    console.refuse_to_overwrite(output, [allow or ""])
    settings, store = Settings(inside=tuple(inside or ())), open_store(state)
    if marks:
        with console.open_text_output(output) as stream:
            write_marks(MarkTable(store).list_all(), format, stream)
        return
    findings = list_findings(store, allow, include_all)
    shown, alerts = join_findings(store, findings), [finding for finding in findings if finding.alert]
    if wanted:
        shown = select_cases(shown, wanted)
        alerts = [alert for alert in alerts if any(alert.id in case.findings for case in shown)]
    with console.open_text_output(output) as stream:
        write_cases(shown, alerts, create_writer(format, stream, settings, console.complain), in_full=bool(wanted))
    raise Exit(console.EXIT_ALERTS if alerts else console.EXIT_CLEAN)

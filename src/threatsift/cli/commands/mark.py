"""`threatsift mark`."""

from typing import Annotated, Literal

from typer import Argument, Option

from threatsift.cli import console, options


def mark(
    id: Annotated[str, Argument(metavar="ID", help="A finding's or a case's id.")],
    decision: Annotated[
        Literal["benign", "malicious", "investigating", "open"],
        Argument(case_sensitive=False, help="benign silences it, and open takes a decision back."),
    ],
    state: options.EarlierState = None,
    note: Annotated[str | None, Option(metavar="TEXT", help="Why, for whoever sees it next.")] = None,
    until: Annotated[
        str | None, Option(metavar="WHEN", help="Let it expire after a date, or a span such as 30d.")
    ] = None,
    all_hosts: Annotated[bool, Option("--all-hosts", help="Mark the peer for every host.")] = False,
    config: options.Config = None,
) -> None:
    """Record your decision on a finding or a case. It holds for that host, peer and kind of finding."""
    from threatsift.engine import decisions
    from threatsift.output.wording.mark_text import describe_mark

    marks = decisions.mark(id, decision, state=state, note=note, until=until, all_hosts=all_hosts)
    with console.open_text_output(None) as stream:
        stream.writelines(f"{line}\n" for line in map(describe_mark, marks))
        if not marks:
            stream.write("It had no mark.\n")

"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from threatsift.inputs.interface import DIALECTS

Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here instead of standard output.")]
Detectors = Annotated[
    list[str] | None, Option("--detector", metavar="NAME", help="Run only this detector; repeatable.")
]
Models = Annotated[
    list[str] | None,
    Option("--model", metavar="NAME|DIR", help="Run this bundled model or model folder; repeatable."),
]
Dialect = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help=f"Which meter wrote a CIC table whose values leave it open: {', '.join(DIALECTS)}.",
    ),
]
DateOrder = Annotated[Literal["dmy", "mdy"] | None, Option(help="How to read a date such as 01/02/2026.")]

"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import available_timezones

from typer import Argument, BadParameter, Option

from threatsift.models.folder import list_bundled_names
from threatsift.records.settings import DIALECTS


def complete_detector() -> list[str]:
    """List the detectors for the shell's completion."""
    from threatsift.detectors.registry import load_specs

    return list(load_specs())


def complete_zone() -> list[str]:
    """List the time zones for the shell's completion."""
    return sorted(available_timezones())


Config = Annotated[
    str | None,
    Option(
        metavar="FILE",
        envvar="THREATSIFT_CONFIG",
        help="A TOML file that sets the options not given here; see docs/operating/configuration.md.",
    ),
]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here instead of standard output.")]
Detectors = Annotated[
    list[str] | None,
    Option("--detector", metavar="NAME", autocompletion=complete_detector, help="Run only this detector; repeatable."),
]
Models = Annotated[
    list[str] | None,
    Option(
        "--model",
        metavar="NAME|DIR",
        autocompletion=list_bundled_names,
        help="Run this bundled model or model folder; repeatable.",
    ),
]
Intel = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="A list of indicators to look for; repeatable. See docs/hunting/intel.md."),
]
Together = Annotated[bool, Option("--together", help="Join all captures and logs into one timeline.")]
Inside = Annotated[
    list[str] | None,
    Option(metavar="CIDR", help="A network of your own besides the private ones; repeatable, or comma-separated."),
]
OwnDomain = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A domain of your own, whose look-alikes alert; repeatable, or comma-separated."),
]
OwnPerson = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="One of your people, whose name on mail from a foreign address alerts; repeatable."),
]
Exports = Annotated[
    bool | None,
    Option(
        "--exports", help="Read the flows inside captures of NetFlow, IPFIX or sFlow; see docs/floods/flow-export.md."
    ),
]
EarlierState = Annotated[str | None, Option(metavar="DIR", help="The folder of earlier scans or of a watch.")]
KeepDays = Annotated[
    int | None, Option(metavar="N", help="Remember this many days, not 90; the folder keeps the number.")
]
Allow = Annotated[str | None, Option(metavar="FILE", help="An allow-list; see docs/operating/false-alarms.md.")]
Cases = Annotated[bool, Option("--cases", help="Add a record for each host's case; see docs/hunting/cases.md.")]
Dialect = Annotated[
    str | None,
    Option(
        metavar="NAME",
        autocompletion=lambda: DIALECTS,
        help=f"Which meter wrote a CIC table whose values leave it open: {', '.join(DIALECTS)}.",
    ),
]
DateOrder = Annotated[Literal["dmy", "mdy"] | None, Option(help="How to read a date such as 01/02/2026.")]
LogFormat = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="A TOML file that describes your own log; repeatable. See docs/reference/own-logs.md."),
]
Timezone = Annotated[
    str | None,
    Option(
        metavar="NAME",
        autocompletion=complete_zone,
        help="The zone of times that name none, such as Europe/Berlin; else UTC.",
    ),
]
Sampling = Annotated[
    int | None,
    Option(metavar="N", help="One packet in N was kept, in captures and in flows that state no rate themselves."),
]
FloodThreshold = Annotated[
    list[str] | None,
    Option(metavar="CIDR=RATES", help="What is a flood in a network, such as 192.0.2.0/24=20kpps,1Gbps; repeatable."),
]
InnerExporter = Annotated[
    list[str] | None,
    Option(metavar="CIDR", help="Flow exporters that lie behind others, so floods count once; repeatable."),
]

Model = Annotated[
    str, Argument(metavar="MODEL", autocompletion=list_bundled_names, help="A bundled model or a model folder.")
]
Data = Annotated[list[str], Argument(metavar="DATA...", help="Labelled files or folders.")]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The model folder to write.")]
ReportFormat = Annotated[Literal["table", "json", "html"], Option(help="How to write the report.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The label column, if it is not called label or class.")]
Benign = Annotated[
    list[str] | None, Option(metavar="VALUE", help="A label that means benign, if not 0, benign or normal; repeatable.")
]
Preset = Annotated[Literal["sriyanto"] | None, Option(help="Also remove the seven UNSW-NB15 columns of that paper.")]
Vectors = Annotated[
    Path | None, Option(metavar="FILE", exists=True, dir_okay=False, help="A Word2Vec file, for the page method.")
]
Keep = Annotated[list[str] | None, Option(metavar="COLUMN", help="Keep this column despite the audit; repeatable.")]


def parse_rate(text: str) -> float:
    """Parse a share that is written as 0.01 or as 1%."""
    try:
        share = float(text.replace(",", ".").removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise BadParameter("give a share between 0 and 1, such as 0.01 or 1%")
    return share

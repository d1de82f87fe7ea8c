"""`threatsift scan`."""

import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from threatsift.cli import console, options
from threatsift.engine.scan.run import Scan
from threatsift.errors import UsageError
from threatsift.inputs.sources import Source, expand
from threatsift.output.writers import create_writer
from threatsift.records.settings import Settings

_MANY_FILES, _LARGE_BYTES = 500, 4 << 20


def scan(
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Files, folders, repositories or URLs; - is standard input.")
    ],
    detector: options.Detectors = None,
    model: options.Models = None,
    intel: options.Intel = None,
    include_all: Annotated[bool, Option("--all", help="Also list the scored items that are not alerts.")] = False,
    cases: options.Cases = False,
    format: Annotated[
        Literal["table", "jsonl", "csv", "html", "ocsf", "sarif", "openvex", "blocklist"],
        Option(help="How to write the findings."),
    ] = "table",
    output: options.Output = None,
    range: Annotated[str | None, Option(metavar="A..B", help="The commits of a repository to scan.")] = None,
    against: Annotated[
        str | None,
        Option(
            metavar="BRANCH|PATH",
            help="Say whether this branch, folder or tarball has each fix; see docs/packages/backports.md.",
        ),
    ] = None,
    advisories: Annotated[
        Path | None,
        Option(metavar="PATH", help="Find the fix of each of these OSV records; see docs/packages/advisories.md."),
    ] = None,
    allow: options.Allow = None,
    together: options.Together = False,
    inside: options.Inside = None,
    own_domain: options.OwnDomain = None,
    own_person: options.OwnPerson = None,
    exports: options.Exports = None,
    fetch: Annotated[bool, Option("--fetch", help="Also fetch the URLs, and judge their pages.")] = False,
    allow_private: Annotated[bool, Option("--allow-private", help="Also fetch from private addresses.")] = False,
    proxy: Annotated[str | None, Option(metavar="URL", help="Fetch through this HTTP or SOCKS5 proxy.")] = None,
    dialect: options.Dialect = None,
    log_format: options.LogFormat = None,
    date_order: options.DateOrder = None,
    timezone: options.Timezone = None,
    sampling: options.Sampling = None,
    flood_threshold: options.FloodThreshold = None,
    inner_exporter: options.InnerExporter = None,
    state: Annotated[
        str | None, Option(metavar="DIR", help="Remember traffic and alerts here; see docs/hunting/memory.md.")
    ] = None,
    keep_days: options.KeepDays = None,
    jobs: Annotated[int | None, Option(metavar="N", min=1, help="Scan this many inputs at once.")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="Scan on this Dask scheduler's workers.")] = None,
    config: options.Config = None,
) -> None:
    """Scan traffic, logs, mail, links, pages and git histories. Each input is recognised by its content."""
    console.refuse_cases(cases, format)
    if format == "openvex" and against is None:
        raise UsageError("--format openvex says whether a product is affected; name it with --against")
    console.refuse_to_overwrite(output, [*inputs, *(intel or ()), allow or "", str(advisories or ""), against or ""])
    # An earlier report in a scanned folder is no input.
    sources = [source for source in expand(inputs) if not console.is_earlier_output(output, source)]
    console.refuse_to_overwrite(output, (source.name for source in sources))
    # Processes take a second to start, and each large input already uses the cores.
    modest_files = sum(source.size is not None and source.size < _LARGE_BYTES for source in sources)
    jobs = jobs or (min(os.cpu_count() or 1, 8) if modest_files >= _MANY_FILES else 1)
    is_for_people = format in ("table", "html")
    settings = Settings(
        detectors=tuple(detector or ()), models=tuple(model or ()), dialect=dialect, date_order=date_order,
        timezone=timezone, together=together, range=range, fetch=fetch, allow_private=allow_private,
        include_all=include_all, allow=allow, jobs=jobs, cluster=cluster, inside=tuple(inside or ()),
        cases=cases or is_for_people, intel=tuple(intel or ()), sampling=sampling,
        exports=exports, against=against, proxy=proxy, own_domain=tuple(own_domain or ()),
        own_person=tuple(own_person or ()), log_format=tuple(log_format or ()),
        flood_threshold=tuple(flood_threshold or ()), inner_exporter=tuple(inner_exporter or ()),
        near_misses=is_for_people, state=state, keep_days=keep_days,
    )  # fmt: skip
    if advisories is not None:
        raise Exit(_scan_advisories(str(advisories), sources, settings, format, output))
    engine = Scan(settings)
    with console.open_text_output(output) as stream:
        writer = create_writer(format, stream, settings, console.complain)
        with console.show_byte_progress(sources) as on_bytes:
            status = console.write_records(engine.run(inputs, sources, on_bytes), writer)
        writer.close()
    raise Exit(status)


def _scan_advisories(path: str, sources: list[Source], settings: Settings, format: str, output: Path | None) -> int:
    """Write a record for each advisory, and return the exit status."""
    from threatsift.engine.history.advisories.run import scan_advisories
    from threatsift.output.formats.advisories import choose_format

    write = choose_format(format)
    with console.show_byte_progress(sources[:1]):
        advisories, reports = scan_advisories(path, sources, settings)
    problems = [console.report_problem(report) for report in reports]
    with console.open_text_output(output) as stream:
        write(stream, advisories, reports)
    if any(problems):
        return console.EXIT_TROUBLE
    return console.EXIT_ALERTS if any(advisory.alert for advisory in advisories) else console.EXIT_CLEAN

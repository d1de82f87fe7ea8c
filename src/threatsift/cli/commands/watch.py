"""`threatsift watch`."""

import signal
from collections.abc import Callable
from threading import Event
from typing import Annotated, Literal, TextIO

from typer import Argument, Exit, Option

from threatsift._util.memory import keep_freed_memory
from threatsift.cli import console, options
from threatsift.output.formats.interface import Writer
from threatsift.records.settings import Settings


def watch(
    pipe: Annotated[str | None, Argument(metavar="[-]", help="Read a capture or a log from standard input.")] = None,
    interface: Annotated[str | None, Option(metavar="NAME", help="Capture here, through tcpdump or dumpcap.")] = None,
    follow: Annotated[str | None, Option(metavar="LOG", help="Follow a log, a Zeek folder or a Maildir.")] = None,
    listen: Annotated[
        str | None, Option(metavar="[HOST:]PORT", help="Collect NetFlow, IPFIX and sFlow; on loopback without a host.")
    ] = None,
    exporter: Annotated[
        list[str] | None, Option(metavar="CIDR", help="Take flow export only from this network; repeatable.")
    ] = None,
    detector: options.Detectors = None,
    model: options.Models = None,
    intel: options.Intel = None,
    format: Annotated[
        Literal["table", "jsonl", "ocsf", "blocklist"], Option(help="How to write the findings.")
    ] = "table",
    cases: options.Cases = False,
    allow: options.Allow = None,
    inside: options.Inside = None,
    own_domain: options.OwnDomain = None,
    own_person: options.OwnPerson = None,
    log_format: options.LogFormat = None,
    date_order: options.DateOrder = None,
    timezone: options.Timezone = None,
    sampling: options.Sampling = None,
    flood_threshold: options.FloodThreshold = None,
    inner_exporter: options.InnerExporter = None,
    on_alert: Annotated[
        str | None, Option(metavar="COMMAND", help="Run this as an alert opens and closes, with its record as input.")
    ] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="Post each alert's record here.")] = None,
    webhook_format: Annotated[
        Literal["record", "slack", "teams"] | None, Option(help="Post the record, or a message for this chat.")
    ] = None,
    least_flood: Annotated[
        str | None, Option(metavar="RATES", help="Tell the hooks only of floods that reach this, such as 50kpps,1Gbps.")
    ] = None,
    on_alert_updates: Annotated[
        int | None, Option(metavar="SECONDS", help="Run the command again this often while a flood goes on.")
    ] = None,
    webhook_updates: Annotated[
        int | None, Option(metavar="SECONDS", help="Post again this often while a flood goes on.")
    ] = None,
    state: Annotated[
        str | None, Option(metavar="DIR", help="Remember traffic and alerts here, and carry on after a restart.")
    ] = None,
    keep_days: options.KeepDays = None,
    metrics: Annotated[
        str | None, Option(metavar="[HOST:]PORT", help="Serve Prometheus metrics; with no host, on loopback.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Report alerts on a live input, as they begin and end."""
    console.refuse_cases(cases, format)
    stopped, reload = Event(), Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: reload.set())
    keep_freed_memory()
    from threatsift.engine.watch.live_input import LiveInput
    from threatsift.engine.watch.run import Watch
    from threatsift.output.formats.blocklist import LiveBlocklistWriter
    from threatsift.output.formats.jsonl import JsonlWriter
    from threatsift.output.formats.ocsf import OcsfWriter
    from threatsift.output.formats.table import LiveTableWriter
    from threatsift.output.hooks.delivery import Hooks

    settings = Settings(
        detectors=tuple(detector or ()),
        models=tuple(model or ()),
        intel=tuple(intel or ()),
        allow=allow,
        cases=cases,
        inside=tuple(inside or ()),
        own_domain=tuple(own_domain or ()),
        own_person=tuple(own_person or ()),
        date_order=date_order,
        log_format=tuple(log_format or ()),
        timezone=timezone,
        sampling=sampling,
        flood_threshold=tuple(flood_threshold or ()),
        inner_exporter=tuple(inner_exporter or ()),
        exporter=tuple(exporter or ()),
        state=state,
        keep_days=keep_days,
    )
    hooks = Hooks(
        on_alert, webhook, console.complain, webhook_format=webhook_format, least_flood=least_flood,
        on_alert_updates=on_alert_updates, webhook_updates=webhook_updates,
    )  # fmt: skip
    live = LiveInput.choose(settings, console.complain, pipe, interface, follow, listen)
    watching = Watch.open(live, settings, stopped, reload, console.complain, hooks, metrics, console.report_counts)
    writers: dict[str, Callable[[TextIO], Writer]] = {
        "table": LiveTableWriter,
        "jsonl": JsonlWriter,
        "ocsf": OcsfWriter,
        "blocklist": lambda stream: LiveBlocklistWriter(stream, settings.inside, console.complain),
    }
    with live, watching as running, console.open_text_output(None) as stream:
        writer = writers[format](stream)
        status = console.write_records(running.run(), writer, flush=True)
        writer.close()
    raise Exit(status)

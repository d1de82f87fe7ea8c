"""`threatsift.scan`, `threatsift.watch` and `threatsift.flows`."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from threading import Event
from typing import TYPE_CHECKING, Any, Literal, overload

from threatsift._util.files import PathLike
from threatsift.engine.scan.run import Scan
from threatsift.errors import InputError
from threatsift.inputs.objects import Input, name_inputs
from threatsift.inputs.sources import expand
from threatsift.output.hooks.command import CommandLine
from threatsift.output.hooks.delivery import Hooks
from threatsift.records.blocks import FindingBlock, Record
from threatsift.records.cases import Case
from threatsift.records.commits.advisories import Advisory
from threatsift.records.findings import Finding, InputReport
from threatsift.records.settings import Settings

if TYPE_CHECKING:
    import polars as pl


@overload
def scan(*inputs: Input | Iterable[Input], advisories: PathLike, **options: Any) -> Iterator[Advisory]: ...
@overload
def scan(*inputs: Input | Iterable[Input], cases: Literal[False] = False, **options: Any) -> Iterator[Finding]: ...
@overload
def scan(*inputs: Input | Iterable[Input], cases: bool, **options: Any) -> Iterator[Finding | Case]: ...
def scan(
    *inputs: Input | Iterable[Input],
    detectors: Sequence[str] = (),
    models: Sequence[PathLike] = (),
    allow: PathLike | None = None,
    on_input: Callable[[InputReport], None] | None = None,
    on_alert: CommandLine | None = None,
    webhook: str | None = None,
    webhook_format: str | None = None,
    least_flood: str | None = None,
    advisories: PathLike | None = None,
    **options: Any,
) -> Iterator[Finding | Case | Advisory]:
    """Yield the findings that `threatsift scan` reports for these inputs.

    An input is a path, a Polars or pandas frame, bytes or a binary file. A string is always a path or a URL.
    The keywords are the command's options, as `records.settings.Settings` names them.
    `config` names a TOML file that sets those which are not given.
    `inside` is one network or a list of them, and `intel` one path or a list of them.
    With `advisories`, a path of OSV records, it yields an `Advisory` for each of them instead of findings.
    With `cases`, the cases follow the findings, the highest first.
    `state` is a folder that remembers the traffic and the alerts, for `cases`, `mark` and `hunt`.
    `on_alert` and `webhook` are the hooks of `watch`; their failures go to the logger `threatsift`.

    `on_input` is given the report on each input. Without it, inputs that could not be read in full
    raise `InputError` after the last finding, so that silence always means "read, and clean".
    """
    given = name_inputs(inputs)
    settings = _build_settings(detectors, models, allow, options)
    if advisories is not None:
        from threatsift.engine.history.advisories.run import scan_advisories

        found, reports = scan_advisories(os.fspath(advisories), list(expand(given)), settings)
        yield from found
        yield from _select_findings(reports, on_input)
        return
    hooks = Hooks(on_alert, webhook, webhook_format=webhook_format, least_flood=least_flood)
    records = Scan(settings).run([each for each in given if isinstance(each, str)], list(expand(given)))
    yield from _select_findings(hooks.follow_scan(records, settings.state), on_input)


def watch(
    pipe: str | None = None,
    *,
    interface: str | None = None,
    follow: PathLike | None = None,
    listen: str | int | None = None,
    state: PathLike | None = None,
    stop: Event | None = None,
    reload: Event | None = None,
    detectors: Sequence[str] = (),
    models: Sequence[PathLike] = (),
    allow: PathLike | None = None,
    on_input: Callable[[InputReport], None] | None = None,
    on_alert: CommandLine | None = None,
    webhook: str | None = None,
    webhook_format: str | None = None,
    least_flood: str | None = None,
    on_alert_updates: int | None = None,
    webhook_updates: int | None = None,
    metrics: str | int | None = None,
    **options: Any,
) -> Iterator[Finding | Case]:
    """Yield the findings that `threatsift watch` reports, as they open and close.

    The keywords are the command's options, and `"-"` is standard input. Setting `stop` does what SIGTERM does
    to the command, and setting `reload` what SIGHUP does. Messages go to the logger `threatsift`.
    `on_input` is given the last report. Without it, an input that could not be read in full raises `InputError`.
    """
    from threatsift.engine.watch.live_input import LiveInput
    from threatsift.engine.watch.run import Watch

    settings = _build_settings(detectors, models, allow, options | {"state": state})
    say = logging.getLogger("threatsift").warning
    hooks = Hooks(
        on_alert, webhook, say, webhook_format=webhook_format, least_flood=least_flood,
        on_alert_updates=on_alert_updates, webhook_updates=webhook_updates,
    )  # fmt: skip
    metrics_address = None if metrics is None else str(metrics)
    log = None if follow is None else os.fspath(follow)
    address = None if listen is None else str(listen)
    live = LiveInput.choose(settings, say, pipe, interface, log, address)
    with live, Watch.open(live, settings, stop or Event(), reload, say, hooks, metrics_address) as running:
        yield from _select_findings(running.run(), on_input)


def flows(
    *inputs: Input | Iterable[Input],
    names: bool = False,
    events: str | None = None,
    on_input: Callable[[InputReport], None] | None = None,
    **options: Any,
) -> "pl.DataFrame":
    """Return the table that `threatsift flows` writes for these inputs, as a Polars frame.

    The keywords are the command's options. `on_input` is given the report on each input. Without it, an input that
    could not be read in full raises `InputError`.
    """
    import polars as pl

    from threatsift.engine.flows import Metering

    metering = Metering(Settings(**options))
    layout, frames = metering.export(expand(name_inputs(inputs)), names, events)
    table = pl.concat([layout, *frames])
    list(_select_findings(metering.reports, on_input))
    return table


def _build_settings(
    detectors: Sequence[str], models: Sequence[PathLike], allow: PathLike | None, options: dict[str, Any]
) -> Settings:
    paths = tuple(os.fspath(model) for model in models)
    options.setdefault("exports", None)
    return Settings(detectors=tuple(detectors), models=paths, allow=os.fspath(allow) if allow else None, **options)


def _select_findings(
    records: Iterable[Record | Case], on_input: Callable[[InputReport], None] | None
) -> Iterator[Finding | Case]:
    failures = []
    for record in records:
        if isinstance(record, Finding | Case):
            yield record
        elif isinstance(record, FindingBlock):
            yield from record
        elif on_input:
            on_input(record)
        elif record.status != "ok":
            failures.append(f"{record.source}: {record.message}")
    if failures:
        raise InputError("; ".join(failures))

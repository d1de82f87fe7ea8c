"""`threatsift.watch`."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from threading import Event
from typing import Any

from threatsift.engine.hooks.command import CommandLine
from threatsift.engine.hooks.delivery import Hooks
from threatsift.errors import InputError
from threatsift.inputs.objects import PathLike
from threatsift.records.blocks import FindingBlock
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, InputReport
from threatsift.records.settings import Settings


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
    metrics: str | int | None = None,
    **options: Any,
) -> Iterator[Finding | Case]:
    """Yield the findings that `threatsift watch` reports, as they open and close.

    The keywords are the command's options, and `"-"` is standard input. Setting `stop` does what SIGTERM does
    to the command, and setting `reload` what SIGHUP does. Messages go to the logger `threatsift`.
    `on_input` is given the last report. Without it, an input that could not be read in full raises `InputError`.
    """
    from threatsift.engine.live_input import LiveInput
    from threatsift.engine.watch import Watch

    settings = Settings(
        detectors=tuple(detectors),
        models=tuple(os.fspath(model) for model in models),
        allow=os.fspath(allow) if allow else None,
        **options,
    )
    say = logging.getLogger("threatsift").warning
    hooks = Hooks(on_alert, webhook, say)
    served = None
    if metrics is not None:
        from threatsift.engine.metrics import Metrics

        served = Metrics(str(metrics), hooks.outboxes)
    log, folder = (None if path is None else os.fspath(path) for path in (follow, state))
    address = None if listen is None else str(listen)
    with LiveInput.chosen(settings, say, pipe, interface, log, address) as live:
        running = Watch(
            live.opened,
            settings,
            stop or Event(),
            live.stop,
            follower=live.follower,
            state=folder,
            reload=reload,
            say=say,
            metrics=served,
        )
        for record in hooks.applied(running.run()):
            if isinstance(record, Finding | Case):
                yield record
            elif isinstance(record, FindingBlock):
                yield from record
            elif on_input:
                on_input(record)
            elif record.status != "ok":
                raise InputError(f"{record.source}: {record.message}")

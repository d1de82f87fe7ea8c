"""`threatsift.scan`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, overload

from threatsift.engine.hooks.command import CommandLine
from threatsift.engine.hooks.delivery import Hooks
from threatsift.engine.scan import Scan
from threatsift.errors import InputError
from threatsift.inputs.objects import Input, PathLike, named
from threatsift.inputs.sources import expand
from threatsift.records.blocks import FindingBlock
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, InputReport
from threatsift.records.settings import Settings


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
    **options: Any,
) -> Iterator[Finding | Case]:
    """Yield the findings that `threatsift scan` reports for these inputs.

    An input is a path, a Polars or pandas frame, bytes or a binary file. A string is always a path or a URL.
    The keywords are the command's options, as `records.settings.Settings` names them.
    `config` names a TOML file that sets those which are not given.
    `inside` is one network or a list of them, and `intel` one path or a list of them.
    With `cases`, the cases follow the findings, the highest first.
    `on_alert` and `webhook` are the hooks of `watch`; their failures go to the logger `threatsift`.

    `on_input` is given the report on each input. Without it, inputs that could not be read in full
    raise `InputError` after the last finding, so that silence always means "read, and clean".
    """
    given = named(inputs)
    settings = Settings(
        detectors=tuple(detectors),
        models=tuple(os.fspath(model) for model in models),
        allow=os.fspath(allow) if allow else None,
        **options,
    )
    failures = []
    hooks = Hooks(on_alert, webhook)
    records = Scan(settings).run([each for each in given if isinstance(each, str)], list(expand(given)))
    for record in hooks.applied(records):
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

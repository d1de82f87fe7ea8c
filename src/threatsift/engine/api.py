"""`threatsift.scan`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from threatsift.engine.scan import Scan
from threatsift.errors import InputError
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import Finding, InputReport
from threatsift.records.settings import Settings

PathLike = str | os.PathLike[str]


def scan(
    *inputs: PathLike | Iterable[PathLike],
    detectors: Sequence[str] = (),
    models: Sequence[PathLike] = (),
    allow: PathLike | None = None,
    on_input: Callable[[InputReport], None] | None = None,
    **options: Any,
) -> Iterator[Finding]:
    """Yield the findings that `threatsift scan` reports for these files and folders.

    The keywords are the command's options, as `records.settings.Settings` names them.

    `on_input` is given the report on each input. Without it, inputs that could not be read in full
    raise `InputError` after the last finding, so that silence always means "read, and clean".
    """
    groups = ([each] if isinstance(each, str | os.PathLike) else each for each in inputs)
    names = [os.fspath(name) for group in groups for name in group]
    settings = Settings(
        detectors=tuple(detectors),
        models=tuple(os.fspath(model) for model in models),
        allow=os.fspath(allow) if allow else None,
        **options,
    )
    failures = []
    for record in Scan(settings).run(names):
        if isinstance(record, Finding):
            yield record
        elif isinstance(record, FindingBlock):
            yield from record
        elif on_input:
            on_input(record)
        elif record.status != "ok":
            failures.append(f"{record.source}: {record.message}")
    if failures:
        raise InputError("; ".join(failures))

"""How a scan reads and adds to the history of `--state`, in the command's process and on its workers."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from threatsift.errors import StateError, WorkerError
from threatsift.inputs.sources import Source
from threatsift.memory.history.catalog import FILE_NAME, INDEX_FOLDER, TABLE_NAMES, Catalog, read_history, tidy_history
from threatsift.records.findings import InputReport, Remarks
from threatsift.records.settings import Settings

if TYPE_CHECKING:
    from threatsift.memory.history.recorder import Recorder
    from threatsift.memory.history.writer import HistoryWriter
    from threatsift.memory.view import MemoryView

Outcome = TypeVar("Outcome")
_STATE_FILES = re.compile(
    rf"({'|'.join(TABLE_NAMES)})/[\d-]+/\w+\.(parquet|ids)|{INDEX_FOLDER}/\.?peers-.*"
    r"|\.?(history|state\.zip|allow-list\.path)(\..*)?|memory\.sqlite.*|lock"
)


class Receipt(NamedTuple):
    """What one writer could not store: records by reason, and the error that stopped it, if one did."""

    left_out: Counter[str]
    error: str | None = None


class ScanMemory:
    """One process's use of the history. `catalog` is what it held when the scan began."""

    def __init__(self, catalog: Catalog, timezone: str | None) -> None:
        if not (catalog.folder / FILE_NAME).exists():
            raise WorkerError(f"a worker cannot reach {catalog.folder}; --cluster needs the folder of --state shared")
        self._catalog, self._timezone = catalog, timezone
        self._writer: HistoryWriter | None = None
        # The format of each source of traffic, which is stored with the time at which it was last heard from.
        self.formats: dict[str, str] = {}

    @cached_property
    def view(self) -> MemoryView:
        from threatsift.memory.view import MemoryView

        return MemoryView(self._catalog.folder, self._timezone, self._catalog)

    def start_recorder(self) -> Recorder:
        """Return a recorder for one timeline. All share a writer, so that many small inputs are stored together."""
        from threatsift.memory.history.recorder import Recorder
        from threatsift.memory.history.writer import HistoryWriter

        self._writer = self._writer or HistoryWriter(self._catalog.folder, self.formats)
        return Recorder(self._writer)

    def finish(self) -> Iterator[Receipt]:
        """Store what still waits."""
        if self._writer:
            try:
                self._writer.commit()
            except StateError as error:
                yield Receipt(self._writer.left_out, str(error))
            else:
                yield Receipt(self._writer.left_out)


def leave_out_state(sources: Sequence[Source], state: str | None) -> Sequence[Source]:
    """Drop the files of the state's own folder, which may lie inside a folder that is scanned."""
    if state is None:
        return sources
    inside = os.path.realpath(state) + os.sep
    folders = {source.folder for source in sources if source.folder}
    around = {folder for folder in folders if inside.startswith(os.path.join(os.path.realpath(folder), ""))}  # noqa: PTH118
    return [each for each in sources if each.folder not in around or not _is_state_file(each, inside)]


def _is_state_file(source: Source, inside: str) -> bool:
    path = os.path.realpath(source.name)
    return path.startswith(inside) and bool(_STATE_FILES.fullmatch(path.removeprefix(inside)))


def judge_with_history(
    settings: Settings, judge: Callable[[Catalog | None], Iterable[Outcome | Receipt]]
) -> Iterator[Outcome | InputReport]:
    """Yield what `judge` makes of the history as it is now, and then a report on it if anything was left out."""
    if settings.state is None:
        yield from (outcome for outcome in judge(None) if not isinstance(outcome, Receipt))
        return
    folder, left_out, error = Path(settings.state).absolute(), Counter[str](), None
    with read_history(folder) as catalog:
        for outcome in judge(catalog):
            if isinstance(outcome, Receipt):
                left_out.update(outcome.left_out)
                error = error or outcome.error
            else:
                yield outcome
    try:
        tidy_history(folder)
    except StateError as failure:
        error = error or str(failure)
    if error or left_out:
        message = error and f"{error}; scan these inputs again once that is put right"
        report = InputReport(source=settings.state, format="folder", status="error" if error else "ok", message=message)
        yield report.with_remarks(Remarks(dropped=left_out))

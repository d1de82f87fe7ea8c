"""Reading a source together with all that it holds, so that a failure costs only the source that failed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from threatsift.errors import InputError, UnwantedInputError
from threatsift.inputs.containers.interface import Container
from threatsift.inputs.lookalikes import CAPTURE_FORMATS
from threatsift.inputs.open_source import OpenSource, SkippedFile, as_input_error, folder_report
from threatsift.inputs.sources import Content, Source
from threatsift.inputs.streams import Stream, as_file, read_pieces
from threatsift.records.findings import InputReport

Result = TypeVar("Result")


def read_each(
    source: Source,
    open_source: Callable[[Source], OpenSource],
    use: Callable[[OpenSource], Iterator[Result]],
    after_archive: Callable[[Source], Iterable[Result]] = lambda archive: (),
) -> Iterator[Result | InputReport | SkippedFile]:
    """What `use` makes of the source, or of each of its members. Where it fails, a report or a skip follows."""

    def of_members(opened: OpenSource, container: Container) -> Iterator[Result | InputReport | SkippedFile]:
        try:
            for member in container.sources():
                opened.counts.records += 1
                yield from read_each(member, open_source, use, after_archive)
        except InputError:
            yield from after_archive(source)
            raise
        yield from after_archive(source)

    with open_source(source) as opened:
        try:
            if isinstance(opened.reader, Container):
                yield from _with_report(opened, opened.reader, of_members(opened, opened.reader))
            else:
                yield from use(opened)
        except BaseException as error:
            opened.error = as_input_error(error)
            yield SkippedFile(source, str(opened.error)) if opened.is_skipped else opened.report()


def _with_report(
    opened: OpenSource, container: Container, outcomes: Iterator[Result | InputReport | SkippedFile]
) -> Iterator[Result | InputReport]:
    skipped: list[SkippedFile] = []
    for outcome in outcomes:
        if isinstance(outcome, SkippedFile):
            skipped.append(outcome)
        else:
            yield outcome
    if report := folder_report(opened.source.name, opened.counts.records - len(skipped), skipped, container.format):
        if report.status != "ok":  # in a folder, an archive of pictures is just another file
            raise UnwantedInputError(report.message)
        yield report


def keep_capture(source: Source, resources: ExitStack) -> tuple[Source, bool]:
    """The source anew, and whether it is a capture. If so, it can be opened again until `resources` close."""
    try:
        with source.open() as stream:
            if stream.peek(4)[:4] not in CAPTURE_FORMATS:
                return replace(
                    source, content=Content(lambda: iter(stream.read, b""), source.size, stream.layer)
                ), False
            damage: list[InputError] = []
            path = as_file(Stream(_until_damage(stream, damage)), resources)
    except BaseException as error:
        damage = [as_input_error(error)]
        return replace(source, content=Content(lambda: _replayed(None, damage))), False
    return replace(source, content=Content(lambda: _replayed(path, damage), source.size)), True


def _until_damage(stream: Stream, damage: list[InputError]) -> Iterator[bytes]:
    try:
        yield from iter(stream.read, b"")
    except InputError as error:
        damage.append(error)


def _replayed(path: Path | None, damage: list[InputError]) -> Iterator[bytes]:
    if path:
        with path.open("rb") as file:
            yield from read_pieces(file)
    if damage:
        raise damage[0]

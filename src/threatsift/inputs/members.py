"""Reading a source together with all that it holds, so that a failure costs only the source that failed."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from threatsift._util.phrases import format_count, join_words
from threatsift.errors import IndicatorListError, InputError, UnusedZeekLogError, UnwantedInputError
from threatsift.inputs.containers.interface import Container
from threatsift.inputs.lookalikes import CAPTURE_FORMATS
from threatsift.inputs.open_source import OpenSource, convert_to_input_error
from threatsift.inputs.sources import CheckoutPageError, Content, Source, SpecialFileError
from threatsift.inputs.streams import Stream, open_as_file, read_pieces
from threatsift.records.findings import InputReport

Result = TypeVar("Result")

_MOST_NAMED = 3
# How a folder's report counts the files that it passed over, by the error that each raised.
_REASONS: dict[type[InputError], str] = {
    UnusedZeekLogError: "unused Zeek log",
    CheckoutPageError: "page or message in a git checkout",
    SpecialFileError: "pipe, socket or device",
}
# The user may have meant these to be read, so the report names them first and says how.
_WITH_ADVICE = (IndicatorListError, CheckoutPageError, SpecialFileError)


class SkippedFile(NamedTuple):
    """A file in a folder or an archive that was passed over, such as a README."""

    source: Source
    cause: type[InputError]
    message: str

    @classmethod
    def from_error(cls, source: Source, error: InputError) -> Self:
        return cls(source, type(error), str(error))

    @property
    def has_advice(self) -> bool:
        return self.cause in _WITH_ADVICE


def read_each(
    source: Source,
    open_source: Callable[[Source], OpenSource],
    use: Callable[[OpenSource], Iterator[Result]],
    after_archive: Callable[[Source], Iterable[Result]] = lambda archive: (),
    enters_archives: bool = True,
) -> Iterator[Result | InputReport | SkippedFile]:
    """Yield what `use` makes of the source, or of each of its members. Where it fails, yield a report or a skip."""

    def read_members(opened: OpenSource, container: Container) -> Iterator[Result | InputReport | SkippedFile]:
        try:
            for member in container.list_sources():
                opened.counts.records += 1
                yield from read_each(member, open_source, use, after_archive)
        except InputError:
            yield from after_archive(source)
            raise
        yield from after_archive(source)

    with open_source(source) as opened:
        try:
            if enters_archives and isinstance(opened.reader, Container):
                yield from _add_archive_report(opened, opened.reader, read_members(opened, opened.reader))
            else:
                yield from use(opened)
        except BaseException as error:
            opened.error = convert_to_input_error(error)
            yield SkippedFile.from_error(source, opened.error) if opened.is_skipped else opened.report()


def _add_archive_report(
    opened: OpenSource, container: Container, outcomes: Iterator[Result | InputReport | SkippedFile]
) -> Iterator[Result | InputReport]:
    skipped: list[SkippedFile] = []
    for outcome in outcomes:
        if isinstance(outcome, SkippedFile):
            skipped.append(outcome)
        else:
            yield outcome
    report = report_on_folder(opened.source.name, opened.counts.records - len(skipped), skipped, container.format)
    if report:
        if any(each.cause is CheckoutPageError for each in skipped) and report.status != "ok":
            raise CheckoutPageError("holds pages or messages, and lies in a git checkout; name it to scan it")
        if report.status != "ok":  # in a folder, an archive of pictures is just another file
            raise UnwantedInputError(report.message)
        yield report


def report_on_folder(
    folder: str, inputs: int, skipped: list[SkippedFile], format: str = "folder"
) -> InputReport | None:
    """Report what a folder or an archive held besides its `inputs`, which have reports of their own."""
    if inputs and not skipped:
        return None
    shown = sorted(skipped, key=lambda each: not each.has_advice)[:_MOST_NAMED]
    names = [each.source.name.removeprefix(f"{folder}!").removeprefix(f"{folder.rstrip('/')}/") for each in shown]
    more = len(skipped) - len(shown)
    if inputs:
        if shown[0].has_advice:
            names[0] += f" (it {shown[0].message})"
        message = f"passed over {join_words([*names, format_count(more, 'other file')] if more else names)}"
    else:
        causes = [f"{name} {each.message.partition(': ')[0]}" for name, each in zip(names, shown, strict=True)]
        if more:
            causes.append(f"and {format_count(more, 'more file')}")
        message = f"holds nothing to scan; {'; '.join(causes) or 'it is empty'}"
    reasons = Counter(_REASONS.get(each.cause, "not a supported format") for each in skipped)
    return InputReport(
        source=folder,
        format=format,
        status="ok" if inputs else "error",
        records=inputs + len(skipped),
        skipped=dict(reasons.most_common()),
        message=message,
    )


def keep_capture(source: Source, resources: ExitStack) -> Source:
    """Return the source anew. If it is a capture, it can be opened again and again until `resources` close."""
    try:
        with source.open() as stream:
            if stream.peek(4)[:4] not in CAPTURE_FORMATS:
                return replace(source, content=Content(lambda: iter(stream.read, b""), source.size, stream.layer))
            damage: list[InputError] = []
            path = open_as_file(Stream(_read_until_damage(stream, damage)), resources)
    except BaseException as error:
        damage = [convert_to_input_error(error)]
        return replace(source, content=Content(lambda: _replay(None, damage)))
    return replace(source, content=Content(lambda: _replay(path, damage), source.size, is_repeatable=True))


def _read_until_damage(stream: Stream, damage: list[InputError]) -> Iterator[bytes]:
    try:
        yield from iter(stream.read, b"")
    except InputError as error:
        damage.append(error)


def _replay(path: Path | None, damage: list[InputError]) -> Iterator[bytes]:
    if path:
        with path.open("rb") as file:
            yield from read_pieces(file)
    if damage:
        raise damage[0]

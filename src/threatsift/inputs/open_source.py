"""Reading one source to its end, so that whatever goes wrong becomes a report and not an exception."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Literal, NamedTuple, Self

from threatsift._util.faults import unexpected
from threatsift._util.phrases import counted, listed
from threatsift.errors import InputError, ThreatsiftError, UnknownFormatError, UnwantedInputError
from threatsift.inputs.counts import NO_TRAFFIC, ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.recognise import open_reader
from threatsift.inputs.sources import Source
from threatsift.records.batches import Batch
from threatsift.records.findings import InputReport, nothing_judged
from threatsift.records.needs import Kind, Needs, Offer
from threatsift.records.settings import Settings

Opener = Callable[[Source, Settings, ReadCounts], AbstractContextManager[Reader]]
_OWN_FILE = "is one of the repository's own files"
_MOST_NAMED = 3


class SkippedFile(NamedTuple):
    """Just another file in a folder, such as a README."""

    source: Source
    cause: str

    @property
    def reason(self) -> str:
        return "unused Zeek log" if self.cause.startswith("is a Zeek log") else "not a supported format"

    @property
    def has_advice(self) -> bool:
        return "; give it with" in self.cause


def as_input_error(error: BaseException) -> InputError:
    """Even a fault of ours spoils only the input that met it. What concerns the whole run is raised again."""
    if isinstance(error, InputError):
        return error
    # Polars panics with a BaseException, so those that are not faults are listed.
    if isinstance(error, ThreatsiftError | ModuleNotFoundError | KeyboardInterrupt | SystemExit | GeneratorExit):
        raise error
    return InputError(unexpected(error))


class OpenSource:
    """One pass over a source. Inside the `with` block, `reader` is None if it could not be opened."""

    def __init__(
        self,
        source: Source,
        settings: Settings,
        on_bytes: Callable[[int], None] = lambda count: None,
        opener: Opener = open_reader,
    ) -> None:
        self._opener = opener
        self.source = source
        self.reader: Reader | None = None
        self.error: InputError | None = None
        self.counts = ReadCounts(on_bytes=on_bytes)
        self._settings = settings
        self.delivered: set[Kind] = set()
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        try:
            self.reader = self._resources.enter_context(self._opener(self.source, self._settings, self.counts))
        except BaseException as error:
            self.error = as_input_error(error)
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def offer(self) -> Offer:
        """Raises the error of a source that could not be opened."""
        if self.error:
            raise self.error
        assert self.reader
        offer = self.reader.offer()
        if self.source.in_checkout and not {"pages", "urls", "mails", "commits"}.isdisjoint(offer.kinds):
            raise UnwantedInputError(_OWN_FILE)
        return offer

    def batches(self, needs: Needs) -> Iterator[Batch]:
        """The needed kinds, marked with their source. Records of other kinds are counted as skipped."""
        if self.reader and not self.error:
            try:
                for batch in self.reader.read(needs):
                    if batch.kind in needs.kinds:
                        self.delivered.add(batch.kind)
                        yield replace(batch, source=self.source.name)
                    else:
                        self.counts.skip(f"{batch.kind}, which no chosen detector reads", len(batch))
            except BaseException as error:
                self.error = as_input_error(error)

    @property
    def is_skipped(self) -> bool:
        if isinstance(self.error, UnwantedInputError):
            return self.source.folder is not None
        must_be_read = self.source.must_be_read or (self.reader and self.reader.must_be_read)
        return isinstance(self.error, UnknownFormatError) and not must_be_read

    def raise_if_unwanted(self) -> None:
        """Only its end shows that a stream of Zeek's logs holds nothing of use, or a checkout's table no rows."""
        is_blank = self.reader and self.reader.table and not (self.counts.records or self.error)
        if self.source.in_checkout and is_blank:
            raise UnwantedInputError(_OWN_FILE)
        if isinstance(self.error, UnwantedInputError):
            raise self.error

    def report(self, may_be_silent: bool = False) -> InputReport:
        message = str(self.error) if self.error else self.counts.damage
        status: Literal["ok", "partial", "error"] = "partial" if message else "ok"
        is_idle = self.counts.skipped.keys() == {NO_TRAFFIC}
        if not self.delivered and (message or not (may_be_silent or is_idle)):
            status = "error"
            message = message or nothing_judged(self.counts.skipped)
        return InputReport(
            source=self.source.name,
            format=self.reader.format if self.reader else None,
            status=status,
            records=self.counts.records,
            skipped=dict(self.counts.skipped.copy().most_common()),
            message="; ".join(filter(None, [message, *self.counts.notes])) or None,
        )


def folder_report(
    folder: str, inputs: int, skipped_files: list[SkippedFile], format: str = "folder"
) -> InputReport | None:
    """What there is to say about a folder or an archive beyond the reports on its files."""
    if inputs and not skipped_files:
        return None
    shown = sorted(skipped_files, key=lambda each: not each.has_advice)[:_MOST_NAMED]
    names, more = [_within(folder, each) for each in shown], len(skipped_files) - len(shown)
    if inputs:
        names[0] += f" (it {shown[0].cause})" * shown[0].has_advice
        message = f"passed over {listed(names + [counted(more, 'other file')] * bool(more))}"
    else:
        causes = [f"{name} {each.cause.partition(': ')[0]}" for name, each in zip(names, shown, strict=True)]
        causes += [f"and {counted(more, 'more file')}"] * bool(more)
        message = f"holds nothing to scan; {'; '.join(causes) or 'it is empty'}"
    return InputReport(
        source=folder,
        format=format,
        status="ok" if inputs else "error",
        records=inputs + len(skipped_files),
        skipped=dict(Counter(each.reason for each in skipped_files).most_common()),
        message=message,
    )


def _within(folder: str, file: SkippedFile) -> str:
    return file.source.name.removeprefix(f"{folder}!" if file.source.content else f"{folder.rstrip('/')}/")

"""Reading one source to its end, so that whatever goes wrong becomes a report and not an exception."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Literal, Self

from threatsift._util.faults import describe_fault
from threatsift.errors import InputError, ThreatsiftError, UnknownFormatError, UnwantedInputError
from threatsift.inputs.counts import NO_TRAFFIC, ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.recognise import open_reader
from threatsift.inputs.sources import CheckoutPageError, OwnFileError, Source
from threatsift.records.batches import Batch
from threatsift.records.findings import InputReport, describe_nothing_judged
from threatsift.records.needs import Kind, Needs, Offer
from threatsift.records.settings import Settings

Opener = Callable[[Source, Settings, ReadCounts], AbstractContextManager[Reader]]
_OWN_FILE = "is one of the repository's own files"


def convert_to_input_error(error: BaseException) -> InputError:
    """Turn a fault of ours into an error of the one input that met it. Raise what concerns the whole run."""
    if isinstance(error, InputError):
        return error
    # Polars panics with a BaseException, so those that are not faults are listed.
    if isinstance(error, ThreatsiftError | ModuleNotFoundError | KeyboardInterrupt | SystemExit | GeneratorExit):
        raise error
    return InputError(describe_fault(error))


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
            self.error = convert_to_input_error(error)
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def offer(self) -> Offer:
        """Return what the source holds, or raise the error of one that could not be opened."""
        if self.error:
            raise self.error
        assert self.reader
        offer = self.reader.offer()
        if self.source.in_checkout and not {"pages", "mails"}.isdisjoint(offer.kinds):
            raise CheckoutPageError
        if self.source.in_checkout and not {"urls", "commits"}.isdisjoint(offer.kinds):
            raise OwnFileError(_OWN_FILE)
        return offer

    def read_batches(self, needs: Needs) -> Iterator[Batch]:
        """Yield the needed kinds, marked with their source. Records of other kinds are counted as skipped."""
        if self.reader and not self.error:
            try:
                for batch in self.reader.read(needs):
                    if batch.kind in needs.kinds:
                        self.delivered.add(batch.kind)
                        yield replace(batch, source=self.source.name)
                    else:
                        self.counts.skip(f"{batch.kind}, which no chosen detector reads", len(batch))
            except BaseException as error:
                self.error = convert_to_input_error(error)

    @property
    def is_skipped(self) -> bool:
        """Whether its error only shows it to be some other file in a folder, which is passed over."""
        if isinstance(self.error, UnwantedInputError):
            return self.source.folder is not None
        must_be_read = self.source.must_be_read or (self.reader and self.reader.must_be_read)
        return isinstance(self.error, UnknownFormatError) and not must_be_read

    def raise_if_unwanted(self) -> None:
        """Raise what only its end can show: that Zeek's logs held nothing of use, or a checkout's table no rows."""
        is_blank = self.reader and self.reader.table and not (self.counts.records or self.error)
        if self.source.in_checkout and is_blank:
            raise OwnFileError(_OWN_FILE)
        if isinstance(self.error, UnwantedInputError):
            raise self.error

    def report(self, may_be_silent: bool = False) -> InputReport:
        """Report on what has been read so far. Having no records is an error, unless it `may_be_silent`."""
        message = str(self.error) if self.error else self.counts.damage
        status: Literal["ok", "partial", "error"] = "partial" if message else "ok"
        is_idle = self.counts.skipped.keys() == {NO_TRAFFIC}
        if not self.delivered and (message or not (may_be_silent or is_idle)):
            status = "error"
            message = message or describe_nothing_judged(self.counts.skipped)
        return InputReport(
            source=self.source.name,
            format=self.reader.format if self.reader else None,
            status=status,
            records=self.counts.records,
            skipped=dict(self.counts.skipped.copy().most_common()),
            message="; ".join(filter(None, [message, *self.counts.notes])) or None,
        )

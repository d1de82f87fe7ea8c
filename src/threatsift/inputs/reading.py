"""Reading one source to its end, so that whatever goes wrong becomes a report and not an exception."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Literal, NamedTuple, Self, TypeVar

from threatsift.batches import Batch
from threatsift.errors import InputError, UnknownFormatError, UnwantedInputError
from threatsift.findings import InputReport
from threatsift.inputs.interface import Input, ReadOptions
from threatsift.inputs.recognise import open_input
from threatsift.inputs.sources import Source
from threatsift.inputs.tally import Tally

Item = TypeVar("Item")
Opener = Callable[[Source, ReadOptions, Tally], AbstractContextManager[Input]]


class Bystander(NamedTuple):
    """Just another file in a folder, such as a README."""

    source: Source
    cause: str


class Reading:
    """One pass over a source. Inside the `with` block, `input` is None if it could not be opened."""

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        on_bytes: Callable[[int], None] = lambda count: None,
        opener: Opener = open_input,
    ) -> None:
        self._opener = opener
        self.source = source
        self.input: Input | None = None
        self.error: InputError | None = None
        self.tally = Tally(on_bytes=on_bytes)
        self._options = options
        self._delivered = False
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        try:
            self.input = self._resources.enter_context(self._opener(self.source, self._options, self.tally))
        except InputError as error:
            self.error = error
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def attempt(self, action: Callable[[Input], Item]) -> Item | None:
        """Do something with the input, if it is open. An `InputError` becomes the input's error."""
        try:
            return action(self.input) if self.input else None
        except InputError as error:
            self.error = error
            return None

    def batches(self) -> Iterator[Batch]:
        if self.input and not self.error:
            try:
                for batch in self.input.batches():
                    self._delivered = True
                    yield batch
            except InputError as error:
                self.error = error

    @property
    def is_bystander(self) -> bool:
        if isinstance(self.error, UnwantedInputError):
            return self.source.folder is not None
        return isinstance(self.error, UnknownFormatError) and not self.source.must_be_read

    def report(self, notes: Sequence[str] = (), may_be_silent: bool = False) -> InputReport:
        message = str(self.error) if self.error else self.tally.damage
        status: Literal["ok", "partial", "error"] = "partial" if message else "ok"
        if not self._delivered and (message or not may_be_silent):
            status = "error"
            message = message or _nothing_read(self.tally.skipped)
        return InputReport(
            source=self.source.name,
            format=self.input.format if self.input else None,
            status=status,
            records=self.tally.records,
            skipped=dict(self.tally.skipped.most_common()),
            message="; ".join(filter(None, [message, *notes])) or None,
        )


def _nothing_read(skipped: Counter[str]) -> str:
    if not skipped:
        return "is empty: it holds no records"
    reasons = ", ".join(f"{reason} ({count:,})" for reason, count in skipped.most_common(3))
    return f"nothing in it could be judged: {reasons}"


def folder_report(folder: str, inputs: int, bystanders: list[Bystander]) -> InputReport | None:
    """What there is to say about a folder beyond the reports on its files."""
    if inputs and not bystanders:
        return None
    passed_over = [f"{each.source.name} {each.cause.partition(': ')[0]}" for each in bystanders[:3]]
    if len(bystanders) > 3:
        passed_over.append(f"and {len(bystanders) - 3:,} more files")
    details = f"passed over: {'; '.join(passed_over)}" if bystanders else "it is empty"
    return InputReport(
        source=folder,
        format="folder",
        status="ok" if inputs else "error",
        records=inputs + len(bystanders),
        skipped={"not a supported format": len(bystanders)} if bystanders else {},
        message=details if inputs else f"holds nothing to scan; {details}",
    )

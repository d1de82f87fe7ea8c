"""Opening sources and giving them to drivers. This is all that a worker does, and it does it as the command would."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice

from threatsift.detectors.interface import Found
from threatsift.engine.driver import Driver
from threatsift.engine.planning import Plan, Planner, explain_only_support, only_supports, report_as_unused
from threatsift.engine.scan.archives import ArchiveTimelines, find_member_key
from threatsift.engine.scan.empty_files import EmptyFile, holds_nothing
from threatsift.engine.scan.grouping import Piece, Span, TimelineKey, TinyLog
from threatsift.engine.scan.messages import SINGLE_MESSAGES, WaitingMessage, judge_waiting
from threatsift.engine.scan.remembering import Receipt, ScanMemory
from threatsift.engine.scan.rotation import Candidate, RotationMark
from threatsift.engine.scan.timelines import Entry, Timeline, TimelineKind
from threatsift.errors import InputError, UnwantedInputError
from threatsift.inputs.containers.interface import Container
from threatsift.inputs.members import SkippedFile, read_each
from threatsift.inputs.open_source import OpenSource, convert_to_input_error
from threatsift.inputs.sources import Source
from threatsift.memory.history.catalog import Catalog
from threatsift.models.folder import Model
from threatsift.records.batches import Batch
from threatsift.records.blocks import Record
from threatsift.records.findings import InputReport
from threatsift.records.needs import Kind, Needs, Offer
from threatsift.records.settings import Settings

Outcome = Record | SkippedFile | EmptyFile

_TOGETHER = TimelineKey("together")
_TRAFFIC: tuple[Kind, ...] = ("flows", "dns", "http", "tls")
# Opening a log this small costs about as much as reading it.
_TINY_BYTES = 64 << 10
# It has a batch for each kind of record, and more only if it was compressed very well.
_MOST_TINY_BATCHES = 16
# A batch stands for about 4 MB of a file. This many are read to find where a file with a number in its name ends.
_MOST_MEASURED_BATCHES = 5


class Judge:
    """Judges sources one after another, in the process that holds it."""

    def __init__(
        self, settings: Settings, planner: Planner, on_bytes: Callable[[int], None], history: Catalog | None
    ) -> None:
        self._settings, self._planner, self._on_bytes = settings, planner, on_bytes
        self._memory = ScanMemory(history, settings.timezone) if history else None
        # How far each file has been read, since one that is opened again must not move the progress bar twice.
        self._furthest: Counter[str] = Counter()

    def judge_or_set_aside(self, candidates: Iterable[Candidate]) -> Iterator[Outcome | Piece]:
        """Judge the sources that stand alone, and all that archives hold. Return any other source as a `Piece`."""
        return judge_waiting((each for candidate in candidates for each in self._take(candidate)), self._settings)

    def _take(self, candidate: Candidate) -> Iterator[Outcome | Piece | WaitingMessage]:
        source, together = candidate.source, self._settings.together
        if together and not (source.is_file or source.is_url or source.is_repository):
            yield Piece(source, _TOGETHER)  # it can be opened only once
            return
        in_archive = ArchiveTimelines(self._start_timeline)

        def use(opened: OpenSource) -> Iterator[Outcome | Piece | WaitingMessage]:
            if isinstance(opened.reader, Container):
                yield Piece(source, _TOGETHER)
                return
            offer, is_member = opened.offer(), opened.source is not source
            key = find_member_key(opened.source, offer) if is_member else self._find_key(candidate, offer)
            plan = self._planner.plan(offer, on_timeline=key is not None)
            if offer.format in SINGLE_MESSAGES and offer.kinds == ("mails",):
                yield self._read_message(opened, plan.alone)
            elif not (key and plan.joined):
                yield from self._judge_alone(opened)
            elif is_member:
                yield from in_archive.make_room(key)
                yield from self._feed(in_archive.get(key), opened)
            else:
                yield self._set_aside(opened, key, plan, candidate.mark)

        yield from read_each(source, self._open, use, in_archive.finish, enters_archives=not together)

    def judge_timeline(self, pieces: Sequence[Piece]) -> Iterator[Outcome]:
        """Judge the sources of one timeline, in the given order."""
        if len(pieces) == 1 and pieces[0].key != _TOGETHER:
            yield from read_each(pieces[0].source, self._open, self._judge_alone)
            return
        timeline = self._start_timeline(pieces[0].key)

        def open_again(source: Source) -> OpenSource:
            return self._open(timeline.keep_capture(source) if source.content else source)

        try:
            for piece in pieces:
                if piece.reading:
                    offer, batches, entry = piece.reading
                    self._note_format(piece.source, offer)
                    timeline.driver.prepare(self._planner.plan(offer, on_timeline=True).joined, offer)
                    yield from timeline.feed(batches, is_small=True)
                    timeline.add(entry)
                else:
                    yield from read_each(piece.source, open_again, partial(self._feed, timeline, span=piece.span))
            yield from timeline.finish()
        except BaseException as error:
            message = f"its timeline could not be judged: {convert_to_input_error(error)}"
            yield InputReport(source=pieces[0].source.name, format=None, status="error", message=message)

    def finish(self) -> Iterator[Receipt]:
        """Store what is still to be remembered of all that it has judged."""
        if self._memory:
            yield from self._memory.finish()

    def _start_driver(self, source: str = "", may_be_traffic: bool = True) -> Driver:
        if not (self._memory and may_be_traffic):
            return Driver(self._settings, source)
        return Driver(self._settings, source, recorder=self._memory.start_recorder(), memory=self._memory.view)

    def _note_format(self, source: Source, offer: Offer) -> None:
        if self._memory:
            self._memory.formats[source.name] = offer.format

    def _find_key(self, candidate: Candidate, offer: Offer) -> TimelineKey | None:
        """Return the key of the timeline that a source belongs to, or None if it stands alone."""
        if self._settings.together:
            return _TOGETHER
        if candidate.site and offer.is_zeek:
            return TimelineKey("zeek", candidate.site)
        if not (candidate.site and candidate.log is not None):
            return None
        # Sandboxes put the time into the names of unrelated captures.
        is_sure = candidate.mark is RotationMark.SUFFIX or (
            candidate.mark is RotationMark.TIME and "packets" not in offer.kinds
        )
        return TimelineKey("rotated" if is_sure else "numbered", candidate.site, candidate.log)

    def _set_aside(self, opened: OpenSource, key: TimelineKey, plan: Plan, mark: RotationMark) -> Piece:
        """Read as much of a source as is needed to find its place in a timeline, or all of a tiny log."""
        source, offer = opened.source, opened.offer()
        is_capture = "packets" in offer.kinds
        is_tiny = (source.size or 0) <= _TINY_BYTES and not (is_capture or plan.alone)
        if not (is_tiny or is_capture or key.kind == "numbered"):
            return Piece(source, key)
        needs = Needs.of("packets") if is_capture else self._spare_driver.prepare(plan.joined, offer)
        if is_tiny:
            batches = list(islice(opened.read_batches(needs), _MOST_TINY_BATCHES))
            span = Span.measure(batches, _MOST_MEASURED_BATCHES) if key.kind != "zeek" else None
            if len(batches) == _MOST_TINY_BATCHES:
                return Piece(source, key, span)
            return Piece(source, key, span, TinyLog(offer, batches, _make_entry(opened, offer, plan, key.kind)))
        needs_end = key.kind == "numbered" and mark is not RotationMark.TIME
        return Piece(source, key, Span.measure(opened.read_batches(needs), _MOST_MEASURED_BATCHES if needs_end else 1))

    @cached_property
    def _spare_driver(self) -> Driver:
        """A driver that is never fed, and only says what the models need of a source."""
        return self._start_driver()

    def _read_message(self, opened: OpenSource, models: list[Model]) -> WaitingMessage:
        driver = self._start_driver(opened.source.name, may_be_traffic=False)
        batches = list(opened.read_batches(driver.prepare(models, opened.offer())))
        return WaitingMessage(driver, models, batches, opened.report())

    def _judge_alone(self, opened: OpenSource) -> Iterator[Outcome]:
        offer, source = opened.offer(), opened.source
        models = self._planner.choose_models(offer)
        self._note_format(source, offer)
        driver = self._start_driver(source.name, any(map(offer.gives, _TRAFFIC)))
        needs = driver.prepare(models, offer)

        def judge(batches: Iterable[Batch]) -> Iterator[Found]:
            return chain(driver.feed(batches, threaded=not source.is_small), driver.finish())

        if source.is_repository:
            from threatsift.engine.history.annotating import judge_commits

            yield from judge_commits(opened, opened.read_batches(needs), judge, self._settings)
        else:
            yield from judge(opened.read_batches(needs))
        opened.raise_if_unwanted()
        if only_supports(opened.delivered, models):
            error = opened.error = opened.error or explain_only_support(offer)
            yield (
                SkippedFile.from_error(source, error)
                if opened.is_skipped
                else report_as_unused(opened.report(), str(error))
            )
        else:
            report = opened.report().with_remarks(driver.get_remarks(source.name))
            yield EmptyFile(report) if holds_nothing(opened, report) else report

    def _feed(self, timeline: Timeline, opened: OpenSource, span: Span | None = None) -> Iterator[Outcome]:
        """Read a source into a timeline. The models that judge each source by itself get their own driver."""
        offer, source = opened.offer(), opened.source
        plan = self._planner.plan(offer, on_timeline=True)
        if not plan.joined:
            yield from self._judge_alone(opened)
            return
        self._note_format(source, offer)
        needs = timeline.driver.prepare(plan.joined, offer)
        if plan.alone:
            own = Driver(self._settings, source.name)
            for batch in opened.read_batches(needs | own.prepare(plan.alone, offer)):
                yield from own.update(batch)
                yield from timeline.driver.update(batch)
            yield from own.finish()
            entry = _make_entry(opened, offer, plan, timeline.kind)
            timeline.add(replace(entry, report=entry.report.with_remarks(own.get_remarks(source.name))))
            return
        if "packets" in offer.kinds and source.can_be_reopened:
            span = span or Span.measure(opened.read_batches(Needs.of("packets")), most_batches=1)
            if span:
                timeline.defer(source, span.first_us, needs)
                return
        else:
            yield from timeline.feed(opened.read_batches(needs), source.is_small)
        timeline.add(_make_entry(opened, offer, plan, timeline.kind))

    def _start_timeline(self, key: TimelineKey) -> Timeline:
        return Timeline(key.kind, self._start_driver(), self._open)

    def _open(self, source: Source) -> OpenSource:
        position = 0

        def count_bytes(count: int) -> None:
            nonlocal position
            position += count
            if position > self._furthest[source.name]:
                self._on_bytes(position - self._furthest[source.name])
                self._furthest[source.name] = position

        return OpenSource(source, self._settings, count_bytes)


def _make_entry(opened: OpenSource, offer: Offer, plan: Plan, kind: TimelineKind) -> Entry:
    """Describe a source that has been read to its end. One that nothing wants is raised, except among Zeek's logs."""
    reason: InputError | None = None
    if kind == "zeek" and isinstance(opened.error, UnwantedInputError):
        reason = opened.error
    else:
        opened.raise_if_unwanted()
    if only_supports(opened.delivered, [*plan.alone, *plan.joined]):
        reason = opened.error or explain_only_support(offer)
    return Entry(replace(opened.source, content=None), opened.report(), reason, opened.source.directory or "")

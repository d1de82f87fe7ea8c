"""Judging files of one message in groups. Scoring the links of a hundred costs little more than those of one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from threatsift.detectors.interface import Context
from threatsift.detectors.registry import create_detector
from threatsift.engine.driver import Driver
from threatsift.inputs.open_source import convert_to_input_error
from threatsift.models.folder import Model
from threatsift.records.batches import Batch, MailBatch
from threatsift.records.blocks import Record
from threatsift.records.findings import InputReport
from threatsift.records.settings import Settings

Other = TypeVar("Other")

# The formats that hold one message.
SINGLE_MESSAGES = ("eml", "msg")
_MOST_CHARACTERS = 8 << 20


@dataclass(frozen=True)
class WaitingMessage:
    """A file that has been read and closed, with the driver and the models that will judge it."""

    driver: Driver
    models: list[Model]
    batches: list[Batch]
    report: InputReport


def judge_waiting(outcomes: Iterable[Other | WaitingMessage], settings: Settings) -> Iterator[Other | Record]:
    """Put the findings and the report of each waiting message in its place. The order of the outcomes stays."""
    group: list[WaitingMessage] = []
    characters = 0
    for outcome in outcomes:
        if isinstance(outcome, WaitingMessage):
            group.append(outcome)
            characters += sum(mail.count_characters() for mail in _join_messages([outcome]).mails)
        if not isinstance(outcome, WaitingMessage) or characters >= _MOST_CHARACTERS:
            yield from _judge_group(group, settings)
            group, characters = [], 0
        if not isinstance(outcome, WaitingMessage):
            yield outcome
    yield from _judge_group(group, settings)


def _join_messages(group: list[WaitingMessage]) -> MailBatch:
    batches = (batch for each in group for batch in each.batches if isinstance(batch, MailBatch))
    return MailBatch([mail for batch in batches for mail in batch.mails])


def _judge_group(group: list[WaitingMessage], settings: Settings) -> Iterator[Record]:
    if len(group) > 1:
        # A fault comes again below, where it costs only the message that causes it.
        with suppress(Exception):
            for model in group[0].models:
                create_detector(model, Context(settings=settings)).look_ahead(_join_messages(group))
    for each in group:
        try:
            yield from each.driver.feed(each.batches, threaded=False)
            yield from each.driver.finish()
            report = each.report.with_remarks(each.driver.get_remarks(each.report.source))
        except BaseException as error:
            report = replace(each.report, status="error", message=str(convert_to_input_error(error)))
        yield report

"""The hooks of one run: which there are, what each asks for, and when they start and stop."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from threading import Event

from threatsift.errors import UsageError
from threatsift.memory.store.database import Store
from threatsift.memory.store.outbox import Outbox
from threatsift.output.hooks import courier
from threatsift.output.hooks.command import Command, CommandLine
from threatsift.output.hooks.interface import Hook
from threatsift.records.blocks import FindingBlock, Record
from threatsift.records.cases import Case
from threatsift.records.findings import Finding
from threatsift.records.thresholds import parse_rates
from threatsift.triage.recipients import Recipient

_LOG = logging.getLogger("threatsift")
_LONGEST_UPDATE_PAUSE_S = 86_400


class Hooks:
    """The hooks that the user named, with the options of `watch` as keywords. The outbox knows each by its option."""

    def __init__(
        self,
        on_alert: CommandLine | None = None,
        webhook: str | None = None,
        complain: Callable[[str], None] = _LOG.warning,
        *,
        webhook_format: str | None = None,
        least_flood: str | None = None,
        on_alert_updates: int | None = None,
        webhook_updates: int | None = None,
    ) -> None:
        hooks: list[Hook] = [] if on_alert is None else [Command(on_alert)]
        if webhook is not None:
            from threatsift.output.hooks.webhook import Webhook

            hooks.append(Webhook(webhook, webhook_format))
        least_rates = {} if least_flood is None else parse_rates(str(least_flood))
        if least_flood is not None and not least_rates:
            raise UsageError("--least-flood takes a rate in pps, in bps or in each, such as 50kpps,1Gbps")
        updates = {"on-alert": on_alert_updates, "webhook": webhook_updates}
        pauses = {option: _read_pause(option, seconds) for option, seconds in updates.items()}
        self.couriers = [courier.Courier(hook, complain) for hook in hooks]
        self.recipients = [Recipient(hook.option, least_rates, pauses[hook.option]) for hook in hooks]

    def follow_watch(self, records: Iterable[Record | Case], store: Store, stopped: Event) -> Iterator[Record | Case]:
        """Pass on a watch's records while the hooks run. Triage has put all but one-offs into the outbox."""
        return self._follow(records, store, "", lambda finding: finding.is_one_off, stopped)

    def follow_scan(self, records: Iterable[Record | Case], state: str | None = None) -> Iterator[Record | Case]:
        """Pass on a scan's records, and hand each alert to the hooks. They leave alone what waits for a watch's."""
        if not self.couriers:
            return iter(records)
        return self._follow(records, Store(state), "scan ", lambda finding: True, Event())

    def _follow(
        self,
        records: Iterable[Record | Case],
        store: Store,
        prefix: str,
        needs_putting: Callable[[Finding], bool],
        stopped: Event,
    ) -> Iterator[Record | Case]:
        for each in self.couriers:
            each.start(Outbox(store, prefix + each.hook.option), is_stored=store.folder is not None)
        deadline = None
        try:
            for record in records:
                if self.couriers and isinstance(record, Finding | FindingBlock):
                    findings = [record] if isinstance(record, Finding) else record
                    self._put([finding for finding in findings if finding.alert and needs_putting(finding)], store)
                yield record
            deadline = time.monotonic() + courier.DRAIN_S
            for each in self.couriers:
                each.wait_while_delivering(stopped)
        finally:
            deadline = deadline or time.monotonic() + courier.DRAIN_S
            for each in self.couriers:
                each.stop(deadline)

    def _put(self, findings: list[Finding], store: Store) -> None:
        def change() -> None:
            for each, recipient in zip(self.couriers, self.recipients, strict=True):
                each.put(filter(recipient.wants, findings))

        if findings:
            store.transact(change)
        for each in self.couriers:
            each.wake()


def _read_pause(option: str, seconds: int | None) -> timedelta | None:
    if seconds is None:
        return None
    if seconds not in range(1, _LONGEST_UPDATE_PAUSE_S + 1):
        raise UsageError(f"--{option}-updates takes a whole number of seconds from 1 to {_LONGEST_UPDATE_PAUSE_S:,}")
    return timedelta(seconds=seconds)

"""Each hook has a queue and a thread of its own, so that none holds up detection or another hook."""

import json
import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from threading import Condition, Thread

from threatsift._util.phrases import counted
from threatsift.engine.hooks.command import Command, CommandLine
from threatsift.engine.hooks.interface import DeliveryError, Hook
from threatsift.records.blocks import FindingBlock, Record
from threatsift.records.cases import Case
from threatsift.records.findings import Finding

MAX_WAITING = 1000
RETRY_PAUSES_S = (0.5, 2.0, 8.0, 30.0)
DRAIN_S = 10.0
_REPEAT_AFTER_S = 60
_LOG = logging.getLogger("threatsift")


class Outbox:
    """The records that wait for one hook, in order."""

    def __init__(self, hook: Hook, complain: Callable[[str], None]) -> None:
        self.hook, self._complain = hook, complain
        self.delivered = self.failed = 0
        # The first is the one being delivered.
        self.waiting: deque[Finding] = deque()
        self._opened: set[str] = set()
        self._changed, self._is_over = Condition(), False
        self._told_at: dict[str, float] = {}
        self._thread = Thread(target=self._work, daemon=True)

    def put(self, finding: Finding, was_open: bool) -> None:
        # What opened must close, alert or not and room or not, or a rule would stay in place for ever.
        is_owed = finding.state == "closed" and (was_open or finding.id in self._opened)
        if not (finding.alert or is_owed):
            return
        with self._changed:
            if len(self.waiting) >= MAX_WAITING and not is_owed:
                self._fail(finding.id, f"is too slow: {MAX_WAITING:,} records are waiting")
                return
            (self._opened.add if finding.state == "open" else self._opened.discard)(finding.id)
            self.waiting.append(finding)
            self._changed.notify_all()
        if self._thread.ident is None:
            self._thread.start()

    def close(self, deadline: float) -> None:
        with self._changed:
            try:
                self._changed.wait_for(lambda: not self.waiting, deadline - time.monotonic())
            finally:
                self._is_over = True
                self._changed.notify_all()
                self.hook.abort()
            self.failed += len(self.waiting)
        if self.failed:
            late = f"; it was too slow for the last {len(self.waiting):,}" if self.waiting else ""
            total = counted(self.failed + self.delivered, "record")
            self._complain(f"--{self.hook.option} failed for {self.failed:,} of {total}{late}")

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.waiting or self._is_over)
                if self._is_over:
                    return
                finding = self.waiting[0]
            cause = self._tried(finding)
            with self._changed:
                if self._is_over:
                    return
                self.waiting.popleft()
                if cause:
                    self._fail(finding.id, cause)
                else:
                    self.delivered += 1
                self._changed.notify_all()

    def _tried(self, finding: Finding) -> str | None:
        """Deliver it, or return why that failed."""
        line = json.dumps(finding.to_record()).encode() + b"\n"
        pauses = iter(RETRY_PAUSES_S)
        while True:
            try:
                self.hook.deliver(line)
            except DeliveryError as error:
                if not error.may_pass or (pause_s := next(pauses, None)) is None:
                    return str(error)
                with self._changed:
                    if not self._is_over:
                        self._tell(f"{error}; trying again", finding.id)
                    if self._changed.wait_for(lambda: self._is_over, pause_s):
                        return str(error)
            else:
                return None

    def _fail(self, finding_id: str, cause: str) -> None:
        self.failed += 1
        self._tell(f"failed: it {cause}", finding_id)

    def _tell(self, what: str, finding_id: str) -> None:
        if time.monotonic() >= self._told_at.get(what, -_REPEAT_AFTER_S) + _REPEAT_AFTER_S:
            self._told_at[what] = time.monotonic()
            self._complain(f"--{self.hook.option} {what} (finding {finding_id})")


class Hooks:
    def __init__(
        self,
        on_alert: CommandLine | None = None,
        webhook: str | None = None,
        complain: Callable[[str], None] = _LOG.warning,
    ) -> None:
        hooks: list[Hook] = [] if on_alert is None else [Command(on_alert)]
        if webhook is not None:
            from threatsift.engine.hooks.webhook import Webhook

            hooks.append(Webhook(webhook))
        self.outboxes = [Outbox(hook, complain) for hook in hooks]

    def applied(
        self, records: Iterable[Record | Case], was_open: Callable[[str], bool] = lambda id: False
    ) -> Iterator[Record | Case]:
        """Pass on the records that have been through triage, and at their end give the hooks time to finish.

        `was_open` knows the ids that an earlier run opened.
        """
        try:
            for record in records:
                if self.outboxes and isinstance(record, Finding | FindingBlock):
                    for finding in [record] if isinstance(record, Finding) else record:
                        for outbox in self.outboxes:
                            outbox.put(finding, was_open(finding.id))
                yield record
        finally:
            deadline = time.monotonic() + DRAIN_S
            for outbox in self.outboxes:
                outbox.close(deadline)

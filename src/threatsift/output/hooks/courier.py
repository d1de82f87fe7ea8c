"""Taking one hook's records from the outbox. Each hook has a thread, so none holds up detection or another hook."""

import time
from collections.abc import Callable, Iterable
from itertools import chain, repeat
from threading import Event, Thread

from threatsift._util.phrases import format_count
from threatsift.errors import StateError
from threatsift.memory.store.outbox import Outbox
from threatsift.output.hooks.bodies import encode_body
from threatsift.output.hooks.interface import DeliveryError, Hook
from threatsift.records.findings import Finding

# One-offs can come by the million, so they are dropped while this many records wait. Other alerts never are.
MOST_WAITING = 10_000
# The last pause is repeated.
RETRY_PAUSES_S = (0.5, 2.0, 8.0, 30.0)
# One record that a server always fails on must not hold up the others for ever.
GIVE_UP_AFTER_S = 24 * 3600.0
DRAIN_S = 10.0
_LONGEST_RETRY_AFTER_S = 3600
_POLL_S = 0.5
_REPEAT_COMPLAINT_AFTER_S = 60


class Courier:
    """The thread that delivers one hook's records in order, and removes each from the outbox only afterwards."""

    def __init__(self, hook: Hook, complain: Callable[[str], None]) -> None:
        self.hook, self._complain = hook, complain
        self.delivered = self.failed = 0
        self._outbox: Outbox | None = None
        self._is_stored = False
        self._delivered_at = 0.0
        self._has_news, self._is_draining, self._is_over = Event(), Event(), Event()
        self._complained_at: dict[str, float] = {}
        self._thread = Thread(target=self._work, daemon=True)

    def count_waiting(self) -> int:
        """Return how many records the hook has yet to take."""
        return 0 if self._outbox is None else len(self._outbox)

    def start(self, outbox: Outbox, is_stored: bool) -> None:
        """Begin to deliver. With `is_stored`, the outbox outlasts this run, and a later one does what is left."""
        self._outbox, self._is_stored = outbox, is_stored
        self._thread.start()

    def wake(self) -> None:
        """Have it look into the outbox now."""
        self._has_news.set()

    def put(self, findings: Iterable[Finding]) -> None:
        """Add one-offs to the outbox, as far as there is room."""
        assert self._outbox is not None
        room = MOST_WAITING - len(self._outbox)
        for number, finding in enumerate(findings):
            if number < room:
                self._outbox.put(finding)
            else:
                self._fail(finding, f"is too slow: {MOST_WAITING:,} records are waiting")

    def wait_while_delivering(self, stopped: Event) -> None:
        """Once the input has ended by itself, wait for as long as the hook keeps taking records."""
        self._is_draining.set()
        self.wake()
        self._delivered_at = time.monotonic()
        while self._thread.is_alive() and not stopped.is_set() and time.monotonic() < self._delivered_at + DRAIN_S:
            self._thread.join(_POLL_S / 5)

    def stop(self, deadline: float) -> None:
        """Deliver until the deadline, and say what was not delivered."""
        self._is_draining.set()
        self.wake()
        try:
            self._thread.join(max(0, deadline - time.monotonic()))
        finally:
            self._is_over.set()
            self.hook.abort()
        left, late = self.count_waiting(), ""
        if left and self._is_stored:
            self._complain(
                f"the state keeps {format_count(left, 'record')} for --{self.hook.option} until the next run"
            )
        elif left:
            self.failed += left
            late = f"; the last {left:,} were still waiting, which --state would have kept"
        if self.failed:
            total = format_count(self.failed + self.delivered, "record")
            self._complain(f"--{self.hook.option} failed for {self.failed:,} of {total}{late}")

    def _work(self) -> None:
        while not self._is_over.is_set():
            self._has_news.clear()
            is_last_look = self._is_draining.is_set()
            try:
                if self._deliver_next():
                    continue
            except StateError as error:
                self._say(f"waits, because {error}")
            if is_last_look:
                return
            self._has_news.wait(_POLL_S)

    def _deliver_next(self) -> bool:
        """Deliver the first record or give it up, and say whether there was one."""
        assert self._outbox is not None
        letter = self._outbox.peek()
        if not letter:
            return False
        cause = self._deliver(letter.finding)
        if not self._is_over.is_set():
            self._outbox.remove(letter)
            if cause:
                self._fail(letter.finding, cause)
            else:
                self.delivered += 1
                self._delivered_at = time.monotonic()
        return True

    def _deliver(self, finding: Finding) -> str | None:
        """Hand over one record, trying again while the fault may pass. Return the cause if that fails."""
        line = encode_body(finding, self.hook.format)
        deadline = time.monotonic() + GIVE_UP_AFTER_S
        pauses_s = chain(RETRY_PAUSES_S, repeat(RETRY_PAUSES_S[-1]))
        while True:
            try:
                self.hook.deliver(line)
            except DeliveryError as error:
                is_worth_waiting = error.may_pass or (error.needs_repair and self._is_stored)
                if not is_worth_waiting or time.monotonic() >= deadline or self._is_over.is_set():
                    return str(error)
                self._say(f"{error}; trying again", finding)
                if self._is_over.wait(max(next(pauses_s), min(error.retry_after_s, _LONGEST_RETRY_AFTER_S))):
                    return str(error)
            else:
                return None

    def _fail(self, finding: Finding, cause: str) -> None:
        self.failed += 1
        self._say(f"failed: it {cause}", finding)

    def _say(self, what: str, finding: Finding | None = None) -> None:
        """Complain, but of the same thing at most once a minute."""
        now = time.monotonic()
        if what not in self._complained_at or now >= self._complained_at[what] + _REPEAT_COMPLAINT_AFTER_S:
            self._complained_at[what] = now
            self._complain(f"--{self.hook.option} {what}" + (f" (finding {finding.id})" if finding else ""))

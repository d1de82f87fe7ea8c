"""A program that keeps a store busy, to be killed: `python -m tests.triage.busy_writer FOLDER HOOK_FILE`.

Each run goes through the same traffic from its start, as a watch reads rows again. It prints what it has done.
"""

import sys
from datetime import timedelta
from threading import Event

import threatsift
from tests.triage.findings import DAY, NOON, sign, triaged
from threatsift.memory.store.database import Store
from threatsift.output.hooks.delivery import Hooks
from threatsift.records.findings import time_us
from threatsift.records.settings import Settings
from threatsift.triage.steps import LiveTriage

ALERTS = 60


def work(triage, folder):
    yield from triage.resume(time_us(NOON), ())
    for number in range(ALERTS):
        minute = number * DAY // 4
        beacon = sign(host=f"10.0.0.{number}", minute=minute)
        yield from triage.update([beacon], time_us(beacon.end))
        for scanned in triaged(sign(host=f"10.0.1.{number}", minute=minute), state=folder):
            threatsift.mark(scanned.id, "benign", state=folder)
            print(scanned.subject, "marked", flush=True)
    yield from triage.update([], time_us(NOON + timedelta(days=ALERTS)))


if __name__ == "__main__":
    folder, hook_file = sys.argv[1:]
    hooks, store = Hooks(["tee", "-a", hook_file]), Store(folder)
    triage = LiveTriage(Settings(), (), store, hooks.recipients)
    for finding in hooks.follow_watch(work(triage, folder), store, Event()):
        print(finding.subject, finding.state, flush=True)

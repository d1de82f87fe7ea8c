"""Recording a decision on many ids at once, so that all of it can be undone."""

import secrets
from collections import OrderedDict
from collections.abc import Sequence

from threatsift.errors import UsageError
from threatsift.memory.store.database import Store
from threatsift.memory.store.marks import MarkTable
from threatsift.records.marks import Decision, Mark
from threatsift.triage.decisions import record_decision

_MOST_UNDOABLE = 200


class Marker:
    """Marks the alerts of a store, and remembers what its latest decisions replaced."""

    def __init__(self, store: Store) -> None:
        self._store, self._table = store, MarkTable(store)
        # By the decision's id, the marks that it removed and those that it added.
        self._changes: OrderedDict[str, tuple[set[Mark], set[Mark]]] = OrderedDict()

    def decide(
        self, ids: Sequence[str], decision: Decision, note: str | None, until: str | None, all_hosts: bool
    ) -> tuple[list[Mark], str]:
        """Mark all of these findings and cases or none, and return the marks and the id by which to undo them."""
        undo_id = secrets.token_hex(8)

        def change() -> list[Mark]:
            before = set(self._table.list_all())
            marks = [each for id in ids for each in record_decision(self._store, id, decision, note, until, all_hosts)]
            after = set(self._table.list_all())
            self._changes[undo_id] = before - after, after - before
            if len(self._changes) > _MOST_UNDOABLE:
                self._changes.popitem(last=False)
            return list({mark.scope: mark for mark in marks}.values())

        return self._store.transact(change), undo_id

    def undo(self, undo_id: str) -> list[Mark]:
        """Bring back and return the marks that a decision replaced. What someone has marked since then stays."""

        def change() -> list[Mark]:
            if undo_id not in self._changes:
                raise UsageError("that decision can no longer be undone; mark it as open instead")
            removed, added = self._changes.pop(undo_id)
            current = set(self._table.list_all())
            for mark in added & current:
                self._table.remove(mark.scope)
            taken = {mark.scope for mark in current - added}
            restored = [mark for mark in removed if mark.scope not in taken]
            for mark in restored:
                self._table.save(mark)
            return restored

        return self._store.transact(change)

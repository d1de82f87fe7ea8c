"""Saving a watch, and carrying on from the save with the models and options that are given now.

The detectors' tables and the positions in the logs are saved together, in one file that is replaced whole. Alerts are
stored as they change, so they are never older than that file, and the rows that a restart reads again repeat none.
The history is stored just before each save, and knows those rows again.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

from threatsift._util.phrases import join_words
from threatsift.detectors.interface import Found
from threatsift.detectors.registry import get_method
from threatsift.engine.driver import Driver
from threatsift.engine.planning import Planner
from threatsift.engine.watch import migration
from threatsift.engine.watch.clock import Clock
from threatsift.engine.watch.state_folder import StateFolder
from threatsift.errors import InputError, StateError, UsageError
from threatsift.inputs.live.following import Follower, Positions
from threatsift.memory.history.catalog import open_history, tidy_history
from threatsift.memory.history.recorder import Recorder
from threatsift.memory.history.writer import HistoryWriter
from threatsift.memory.store.database import Store
from threatsift.memory.view import MemoryView
from threatsift.models.folder import Model
from threatsift.records.findings import Remarks
from threatsift.records.needs import Offer
from threatsift.records.settings import Settings
from threatsift.records.state import State

SAVE_EVERY_S = 30.0
_VERSION = 2
# These change how records are read, so what was saved has been read the earlier way.
_READING_OPTIONS = ("inside", "timezone", "date_order", "sampling")


class Checkpoints:
    """Saves and restores a watch, and adds its traffic to the history. The folder is locked inside its `with` block."""

    def __init__(self, path: str, settings: Settings, source: str, say: Callable[[str], None]) -> None:
        self._folder, self._say = StateFolder(path), say
        self._saved_at, self._is_failing = -float("inf"), False
        self.store = Store(path, self._complain)
        open_history(self._folder.path, settings.keep_days)
        self._source, self._formats = source, dict[str, str]()
        self._history = HistoryWriter(self._folder.path, self._formats)
        self.recorder, self.memory = Recorder(self._history), MemoryView(self._folder.path, settings.timezone)
        # The id and state of the records that a watch of version 1 was writing when it was killed.
        self.interrupted: set[tuple[str, str]] = set()
        self._options = {f"--{name.replace('_', '-')}": str(getattr(settings, name)) for name in _READING_OPTIONS}
        self._options["the input"] = source
        self._offer: Offer | None = None
        self._models: dict[str, list[str]] = {}
        # Those of logs that are not followed now are kept too, in case they are followed again.
        self._positions: Positions = {}

    def __enter__(self) -> Self:
        self._folder.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._folder.__exit__()

    def note_input(self, offer: Offer, models: Iterable[Model]) -> None:
        """Note the input's format and the models that judge it, which are saved with the state."""
        self._offer, self._formats[self._source] = offer, offer.format
        self._models |= _describe_models(models)

    def restore(
        self, planner: Planner, driver: Driver, clock: Clock, follower: Follower | None
    ) -> tuple[list[Found], set[str]]:
        """Carry on from the last save. Return what the detectors find in it, and those that no longer run."""
        with self._folder.explain_errors():
            state = self._folder.load()
            if state and state.version != 1:
                state.require(_VERSION)
            self.interrupted |= migration.migrate(self._folder.path, state, self.store)
            if not state:
                return [], set()
            values, models = state.values, []
            offer = values["offer"]
            if offer:
                self._offer = Offer(**offer | {name: tuple(offer[name]) for name in ("kinds", "columns", "views")})
                models = _plan_models(self._offer, planner)
            fitted, stopped = _fit_to_models(state.parts["driver"], values["models"], models)
            self._models = _describe_models(models)
            found = list(driver.merge(fitted))
            clock.set(int(values["time_us"]))
            self._positions = values["positions"]
            if follower:
                follower.resume(self._positions)
            changed = [name for name, value in self._options.items() if values["options"].get(name, value) != value]
        self._say(f"carrying on from the state in {self._folder.path}")
        if changed:
            self._say(f"{join_words(changed)} changed since the state was saved; its history is kept as it was read")
        if stopped:
            self._say(f"the history of {join_words(sorted(stopped))} suits no model that runs now, and is dropped")
        return found, stopped

    def list_remarks(self) -> Remarks:
        """Return the counts of what the history has left out in this run."""
        return Remarks(dropped=self._history.left_out.copy())

    def is_due(self) -> bool:
        """Say whether it is time to save the state again."""
        return time.monotonic() - self._saved_at >= SAVE_EVERY_S

    def save(self, driver: Driver, clock: Clock, positions: Positions, is_last: bool) -> None:
        """Save the watch. A full disk does not stop it, so only the failure of its last save is an error."""
        self._saved_at = time.monotonic()
        self._positions |= positions
        values = {
            "time_us": clock.traffic_us,
            "positions": self._positions,
            "offer": self._offer and asdict(self._offer),
            "models": self._models,
            "options": self._options,
        }
        try:
            # Until the alerts are on the disk, the rows behind them must stay unread in the save.
            self.store.return_to_disk()
            state = State(_VERSION, values, parts={"driver": driver.snapshot()})
            driver.flush_recorder()
            self._history.commit()
            self._folder.save(state)
            tidy_history(self._folder.path)
            migration.remove_journal(self._folder.path)
        except (OSError, UsageError, StateError) as error:
            cause = getattr(error.__context__, "strerror", None) or getattr(error, "strerror", None) or str(error)
            if is_last:
                raise StateError(self._describe_failure(cause)) from None
            self._complain(cause)
        else:
            if self._is_failing:
                self._say(f"the state is being saved in {self._folder.path} again")
            self._is_failing = False

    def _complain(self, cause: str) -> None:
        if not self._is_failing:
            self._say(f"{self._describe_failure(cause)}; the watch goes on, and keeps trying")
        self._is_failing = True

    def _describe_failure(self, cause: str) -> str:
        return f"the state cannot be saved in {self._folder.path}: {cause.removeprefix(f'{self._folder.path}: ')}"


def _plan_models(offer: Offer, planner: Planner) -> list[Model]:
    try:
        return planner.choose_models(offer)
    except InputError as error:
        raise UsageError(f"with these options, the input of the saved state {error}") from None


def _describe_models(models: Iterable[Model]) -> dict[str, list[str]]:
    """Return what is saved of each model, whose folder may be gone by the next run."""
    return {model.reference: [model.detector, get_method(model).path] for model in models}


def _name_method(described: Sequence[str]) -> tuple[str, str]:
    """Return a model's detector and class. The class's module is left out, since it may move between releases."""
    detector, path = described
    return detector, path.rpartition(":")[2]


def _fit_to_models(driver: State, saved: Mapping[str, Any], models: Sequence[Model]) -> tuple[State, set[str]]:
    """Return the state for these models, and the detectors whose state none of them can take.

    A detector's state holds what it saw and not what it decided, so it suits any model of the same method.
    """
    left, kept = dict(driver.parts["detectors"].parts), {}
    for model in sorted(models, key=lambda model: model.reference not in left):
        alike = [
            name
            for name in left
            if _name_method(saved[name]) == _name_method(_describe_models([model])[model.reference])
        ]
        if alike:
            kept[model.reference] = left.pop(model.reference if model.reference in alike else alike[0])
    parts = {**driver.parts, "detectors": State(parts=kept)}
    return replace(driver, parts=parts), {saved[name][0] for name in left}

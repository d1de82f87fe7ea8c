"""For how many days a `--state` folder keeps what it holds."""

from threatsift.memory.store.database import Store

DEFAULT_KEEP_DAYS = 90


def choose_keep_days(store: Store, given: int | None) -> int:
    """Return the number given now, or else the last that was given. A run without it must not delete a longer past."""
    stored = [int(value) for (value,) in store.read("SELECT value FROM options WHERE name = 'keep_days'")]
    if given and [given] != stored:
        store.write("INSERT OR REPLACE INTO options VALUES ('keep_days', ?)", given)
    return given or next(iter(stored), DEFAULT_KEEP_DAYS)

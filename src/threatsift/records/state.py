"""What a detector or a driver has seen so far, in a form that holds no code: JSON values and Arrow tables."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from threatsift.errors import StateError

if TYPE_CHECKING:
    import polars as pl

_INDEX = "state.json"


@dataclass(frozen=True, eq=False)
class State:
    """Saved values, tables and parts. Its owner raises `version` whenever the meaning of one of them changes."""

    version: int = 1
    values: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    parts: Mapping[str, State] = field(default_factory=dict)

    def require(self, version: int) -> None:
        """Raise `StateError` unless the state has this version."""
        if self.version != version:
            raise StateError(f"the saved state has version {self.version}, and this release reads {version}")

    def to_bytes(self) -> bytes:
        """Return a zip archive of `state.json` and an Arrow file for each table."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(_INDEX, json.dumps(self._write_to(archive)))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> State:
        """Read what `to_bytes` wrote, or raise `StateError`."""
        import polars as pl

        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return cls._read_from(json.loads(archive.read(_INDEX)), archive)
        except (zipfile.BadZipFile, ValueError, LookupError, TypeError, OSError, pl.exceptions.PolarsError) as error:
            raise StateError(f"the saved state is damaged ({error})") from None

    def _write_to(self, archive: zipfile.ZipFile) -> dict[str, Any]:
        members = {}
        for name, table in self.tables.items():
            members[name] = f"{len(archive.filelist)}.arrow"
            archive.writestr(members[name], table.write_ipc(None, compression="lz4").getvalue())
        parts = {name: part._write_to(archive) for name, part in self.parts.items()}
        return {"version": self.version, "values": self.values, "tables": members, "parts": parts}

    @classmethod
    def _read_from(cls, index: dict[str, Any], archive: zipfile.ZipFile) -> State:
        import polars as pl

        tables = {name: pl.read_ipc(archive.read(member)) for name, member in index["tables"].items()}
        parts = {name: cls._read_from(part, archive) for name, part in index["parts"].items()}
        return cls(index["version"], index["values"], tables, parts)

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
    """Its owner raises `version` whenever the meaning of a value or a table changes."""

    version: int = 1
    values: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    parts: Mapping[str, State] = field(default_factory=dict)

    def require(self, version: int) -> None:
        if self.version != version:
            raise StateError(f"the saved state has version {self.version}, and this release reads {version}")

    def to_bytes(self) -> bytes:
        """A zip archive of `state.json` and an Arrow file for each table."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(_INDEX, json.dumps(self._stored(archive)))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> State:
        import polars as pl

        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return cls._loaded(json.loads(archive.read(_INDEX)), archive)
        except (zipfile.BadZipFile, ValueError, LookupError, TypeError, OSError, pl.exceptions.PolarsError) as error:
            raise StateError(f"the saved state is damaged ({error})") from None

    def _stored(self, archive: zipfile.ZipFile) -> dict[str, Any]:
        members = {}
        for name, table in self.tables.items():
            members[name] = f"{len(archive.filelist)}.arrow"
            archive.writestr(members[name], table.write_ipc(None, compression="lz4").getvalue())
        parts = {name: part._stored(archive) for name, part in self.parts.items()}
        return {"version": self.version, "values": self.values, "tables": members, "parts": parts}

    @classmethod
    def _loaded(cls, index: dict[str, Any], archive: zipfile.ZipFile) -> State:
        import polars as pl

        tables = {name: pl.read_ipc(archive.read(member)) for name, member in index["tables"].items()}
        parts = {name: cls._loaded(part, archive) for name, part in index["parts"].items()}
        return cls(index["version"], index["values"], tables, parts)

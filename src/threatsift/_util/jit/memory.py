"""Arrays and records as an interpreted kernel sees them. Every write is journaled, so that it can be taken back."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.jit.arithmetic import cast_to, kind_of

# Each write's array, its index, and what was there.
journal: list[tuple[Array, Any, Any]] = []


def take_back() -> None:
    while journal:
        data, index, before = journal.pop()
        data[index] = before


def view_of(data: Array) -> "_View":
    return _Records(data) if data.dtype.names else _Numbers(data)


class _View:
    def __init__(self, data: Array) -> None:
        self.data, self.size, self.shape, self._is_flat = data, data.size, data.shape, data.ndim == 1

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self.data)))

    def __getitem__(self, index: Any) -> Any:
        return view_of(self.data[index])

    def _write(self, index: Any, value: Any) -> None:
        journal.append((self.data, index, self.data[index].copy()))
        self.data[index] = value


class _Numbers(_View):
    def __init__(self, data: Array) -> None:
        super().__init__(data)
        self._kind, self._cast, self._item = kind_of(data.dtype), cast_to(data.dtype), data.item

    def __getitem__(self, index: Any) -> Any:
        if self._is_flat and type(index) is not slice:
            return self._kind(self._item(index))
        found = self.data[index]
        return _Numbers(found) if found.ndim else self._kind(found)

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self._is_flat or type(index) is slice:
            self._write(index, self._cast(value))
        else:
            journal.append((self.data, index, self._item(index)))
            self.data[index] = self._cast(value)


class _Records(_View):
    def __init__(self, data: Array) -> None:
        super().__init__(data)
        self.columns, self._record = _Columns(data), _record_class(data.dtype)

    def __getitem__(self, index: Any) -> Any:
        if self._is_flat and type(index) is not slice:
            return self._record(self.columns, index)
        return super().__getitem__(index)

    def __setitem__(self, index: Any, record: "_Record") -> None:
        self._write(index, record._columns.data[record._index])


class _Columns(dict[str, Array]):
    def __init__(self, data: Array) -> None:
        self.data = data

    def __missing__(self, name: str) -> Array:
        return self.setdefault(name, self.data[name])


class _Record:
    __slots__ = ("_columns", "_index")

    def __init__(self, columns: _Columns, index: int) -> None:
        self._columns, self._index = columns, index

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


@cache
def _record_class(dtype: np.dtype[Any]) -> type[_Record]:
    fields = {name: _field(name, dtype[name]) for name in dtype.names or ()}
    return type("Record", (_Record,), {"__slots__": (), **fields})


def _field(name: str, dtype: np.dtype[Any]) -> property:
    if dtype.kind == "V":  # an array or another record
        return property(lambda record: view_of(record._columns[name])[record._index])
    kind, cast = kind_of(dtype), cast_to(dtype)

    def write(record: _Record, value: Any) -> None:
        column, index = record._columns[name], record._index
        journal.append((column, index, column.item(index)))
        column[index] = cast(value)

    return property(lambda record: kind(record._columns[name].item(record._index)), write)

"""Nested JSON as columns."""

import pytest

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.json_lines import MAX_DEPTH, JsonLinesTable


def table_of(text):
    return JsonLinesTable(Stream(iter([text])), text, ReadCounts())


@pytest.mark.parametrize("remark", [b"", b"# read line by line\n"])
def test_fields_at_any_depth_are_columns(remark):
    table = table_of(remark + b'{"a":{"b":{"c":1,"d":{"e":"x"}},"f":2}}\n{"a":{"b":null,"f":3}}\n')
    (frame,) = table.frames(["a.b.c", "a.b.d.e", "a.f", "a.b"])
    assert frame.drop("a.b").rows() == [("1", "x", "2"), (None, None, "3")]


def test_depth_is_limited():
    assert table_of(b'{"a":' * 50 + b"1" + b"}" * 50 + b"\n").columns == [".".join("a" * MAX_DEPTH)]

"""Nested JSON as columns."""

import pytest

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables import interface
from threatsift.inputs.tables.json_lines import MAX_DEPTH, JsonLinesTable, read_json_block


def table_of(text):
    return JsonLinesTable(Stream(iter([text])), text, ReadCounts())


@pytest.mark.parametrize("remark", [b"", b"# read line by line\n"])
def test_fields_at_any_depth_are_columns(remark):
    table = table_of(remark + b'{"a":{"b":{"c":1,"d":{"e":"x"}},"f":2}}\n{"a":{"b":null,"f":3}}\n')
    (frame,) = table.frames(["a.b.c", "a.b.d.e", "a.f", "a.b"])
    assert frame.drop("a.b").rows() == [("1", "x", "2"), (None, None, "3")]


def test_depth_is_limited():
    assert table_of(b'{"a":' * 50 + b"1" + b"}" * 50 + b"\n").columns == [".".join("a" * MAX_DEPTH)]


def test_records_around_a_cut_one_keep_their_order():
    block = b'{"a":"1"}\n{"a":"}2"}\n{"a":{"b"{"a":"x"}\n\n{"a":"3"}\n{"a":'
    frame, is_read = read_json_block(block, {"a": ("a",)})
    assert (frame["a"].to_list(), is_read.to_list()) == (["1", "}2", "3"], [True, True, False, True, False])


def test_a_field_that_first_comes_in_a_later_block_is_read(monkeypatch):
    monkeypatch.setattr(interface, "BLOCK_BYTES", 1)
    pieces = [b'{"a":1}\n', b'{"a":2,"late":"x"}\n', b'{"a":3}\n']
    frames = JsonLinesTable(Stream(iter(pieces)), pieces[0], ReadCounts()).frames(["a", "late"])
    assert [row for frame in frames for row in frame.rows()] == [("1", None), ("2", "x"), ("3", None)]

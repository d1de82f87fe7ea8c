"""Nested JSON as columns."""

import json
import random
from itertools import product

import pytest

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables import interface
from threatsift.inputs.tables.json_blocks import parse_json, read_json_block
from threatsift.inputs.tables.json_lines import MAX_DEPTH, JsonLinesTable

KEYS = ("a", "Bytes/s", "é", "", "eight_88", "a_key_of_many_letters")


def table_of(text):
    return JsonLinesTable(Stream(iter([text])), text, ReadCounts())


@pytest.mark.parametrize("remark", [b"", b"# read line by line\n"])
def test_fields_at_any_depth_are_columns(remark):
    table = table_of(remark + b'{"a":{"b":{"c":1,"d":{"e":"x"}},"f":2}}\n{"a":{"b":null,"f":3}}\n')
    (frame,) = table.read_frames(["a.b.c", "a.b.d.e", "a.f", "a.b"])
    assert frame.drop("a.b").rows() == [("1", "x", "2"), (None, None, "3")]


def test_depth_is_limited():
    assert table_of(b'{"a":' * 50 + b"1" + b"}" * 50 + b"\n").columns == [".".join("a" * MAX_DEPTH)]


def test_records_around_a_cut_one_keep_their_order():
    block = b'{"a":"1"}\n{"a":"}2"}\n{"a":{"b"{"a":"x"}\n\n{"a":"3"}\n{"a":'
    frame, is_read = read_json_block(block, {"a": ("a",)})
    assert (frame["a"].to_list(), is_read.to_list()) == (["1", "}2", "3"], [True, True, False, True, False])


@pytest.mark.parametrize(
    ("block", "cells", "is_read"),
    [
        (b"", [], None),
        (b"\n", [], []),
        (b'{"a":', [], [False]),
        (b' {"a":"1"} \r\n# {}\r\n\0{"a":"2"}\r\n{"a":"\xff"}', ["1", "\ufffd"], [True, False, True]),
    ],
)
def test_lines_of_a_block_that_is_expected_to_be_damaged(block, cells, is_read):
    found = read_json_block(block, {"a": ("a",)}, expects_damage=True)
    assert (found.frame["a"].to_list(), None if found.is_read is None else found.is_read.to_list()) == (cells, is_read)


def test_a_field_that_first_comes_in_a_later_block_is_read(monkeypatch):
    monkeypatch.setattr(interface, "BLOCK_BYTES", 1)
    pieces = [b'{"a":1}\n', b'{"a":2,"late":"x"}\n', b'{"a":3}\n']
    frames = JsonLinesTable(Stream(iter(pieces)), pieces[0], ReadCounts()).read_frames(["a", "late"])
    assert [row for frame in frames for row in frame.rows()] == [("1", None), ("2", "x"), ("3", None)]


def draw_value(draw, depth):
    kind = draw.randrange(8 if depth < 3 else 6)
    if kind < 3:
        return "".join(draw.choices('ab "\\/,:{}\n\té€😀\0', [20] * 15 + [1], k=draw.randrange(20)))
    if kind < 6:
        return draw.choice([None, True, False, 0, -7, 443, 10**18 - 1, 10**30, 0.25, -1.5e-07, float("nan")])
    return (
        [draw_value(draw, depth + 1) for _ in range(draw.randrange(3))] if kind == 6 else draw_record(draw, depth + 1)
    )


def draw_record(draw, depth=0):
    return {key: draw_value(draw, depth) for key in draw.sample(KEYS, draw.randrange(len(KEYS)))}


def find_value(value, path):
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@pytest.mark.parametrize("seed", range(4))
def test_cells_are_what_pythons_parser_finds_also_among_damaged_lines(seed):
    draw, lines = random.Random(seed), []
    for _ in range(400):
        marks = draw.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
        line = json.dumps(draw_record(draw), ensure_ascii=draw.random() < 0.5, separators=marks)
        line = line.replace("/", "\\/") if draw.random() < 0.5 else line
        at = draw.randrange(1, len(line))
        damaged = [line[:at], line[:at] + line[at + 1 :], line[:at] + draw.choice('",:]}\\0') + line[at:], line + line]
        lines.append(draw.choice(damaged) if draw.random() < 0.3 else line)
    # One odd line sends its whole block to Python's parser, so the blocks are small enough for Polars to read many.
    for at in range(0, len(lines), 4):
        paths = {"/".join(path): path for path in draw.choice([product(KEYS), product(KEYS[:3], KEYS)])}
        frame, is_read = read_json_block("\n".join(lines[at : at + 4]).encode(), paths)
        records = [parse_json(line.encode()) for line in lines[at : at + 4]]
        assert ([True] * 4 if is_read is None else is_read.to_list()) == [record is not None for record in records]
        for row, record in zip(frame.rows(), (record for record in records if record is not None), strict=True):
            for cell, path in zip(row, paths.values(), strict=True):
                value = find_value(record, path)
                if isinstance(value, str | None):
                    assert cell == value
                elif "\\" not in json.dumps(value):  # inside a list, Polars escapes only quotes
                    assert json.dumps(json.loads(cell)) == json.dumps(value)


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        (b"443.0", "443"),
        (b"1.500", "1.5"),
        (b"100", "100"),
        (b"1.0e10", "10000000000"),
        (rb'"\ud83d\ude00\ud83d!"', "😀\ufffd!"),
        (b'"\xff"', "\ufffd"),
        (rb'[ "a\/\"",{"b":1} ]', r'["a/\"", {"b": 1}]'),
        (b'1,"a":2', "1"),
        (b"[" * 100 + b"]" * 100, "[" * 100 + "]" * 100),
    ],
)
def test_spelling_of_a_cell(written, cell):
    assert read_json_block(b'{"a":%s}' % written, {"a": ("a",)})[0].item() == cell


def test_a_column_keeps_its_type_until_a_value_has_another(monkeypatch):
    monkeypatch.setattr(interface, "BLOCK_BYTES", 1)
    pieces = [b'{"a":1,"b":0.5,"c":true,"d":2.0}\n{}\n{"a":\n', b'{"a":"x","b":7,"c":false,"d":3}\n']

    def read(pieces):
        table = JsonLinesTable(Stream(iter(pieces)), pieces[0], ReadCounts())
        table.keeps_types = True
        return [row for frame in table.read_frames(list("abcd")) for row in frame.rows()]

    assert read(pieces[:1]) == [(1, 0.5, True, "2"), (None, None, None, None)]
    assert read(pieces)[::2] == [("1", "0.5", "true", "2"), ("x", "7", "false", "3")]


def test_a_long_log_is_read_in_order_and_its_cut_lines_are_counted(monkeypatch):
    monkeypatch.setattr(interface, "BLOCK_BYTES", 1)
    lines = [b'{"a":%d,"b":"%s"}' % (number, b"x" * 500) for number in range(1000)]
    lines[300], lines[900] = lines[300][:20], lines[900][:20] + lines[900]
    pieces = [b"\n".join(lines[at : at + 100]) + b"\n" for at in range(0, 1000, 100)]
    table = JsonLinesTable(Stream(iter(pieces)), b"".join(pieces), ReadCounts())
    read = [int(cell) for frame in table.read_frames(["a"]) for cell in frame["a"]]
    assert read == [number for number in range(1000) if number not in (300, 900)]
    assert (table.counts.records, table.counts.skipped) == (1000, {"unreadable row": 2})
    assert table.counts.damage == "record 301 is not a complete JSON object"

"""Text is made valid once, where it enters."""

import json

import pytest

from threatsift.inputs.streams import Stream, drop_inner_marks, mend_json_escapes


@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_inner_marks_go_wherever_the_pieces_end(size):
    data = "a\n\ufeffb\n\ufeff\ufb01".encode()
    stream = drop_inner_marks(Stream(data[at : at + size] for at in range(0, len(data), size)))
    assert stream.read(100).decode() == "a\nb\n\ufb01"


def test_only_halves_of_surrogate_pairs_are_replaced():
    text = r'["\ud800x", "\uD83D\uDE00", "\\ud800", "\udc00\ud800"]'
    assert json.loads(mend_json_escapes(text)) == ["\ufffdx", "\U0001f600", r"\ud800", "\ufffd\ufffd"]

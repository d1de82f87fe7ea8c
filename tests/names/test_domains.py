"""What a host name says by itself."""

import polars as pl
from polars.testing import assert_frame_equal

from threatsift.names.domains import describe_hosts

NAMES = ["www.google.com", "x7qzk.duckdns.org", "printer.local", "shop.example.co.uk", "a.b.nosuchending"]


def test_a_name_is_described_alike_among_few_or_many_and_when_it_is_asked_again():
    among_many = describe_hosts(pl.Series([*NAMES, *(f"host{number}.test" for number in range(3000))]))
    expected = among_many.filter(pl.col("name").is_in(NAMES)).sort("name")
    describe_hosts(pl.Series(NAMES[1:3]))
    for _ in range(2):
        assert_frame_equal(describe_hosts(pl.Series([None, *NAMES, *NAMES])).sort("name"), expected)
    assert expected.filter("is_popular")["site"].to_list() == ["google.com"]

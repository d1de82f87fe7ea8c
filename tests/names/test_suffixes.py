"""Registered domains, with tldextract as the oracle."""

import polars as pl
import pytest
from tldextract import TLDExtract

from threatsift.names.domains import add_sites, read_domain
from threatsift.names.lists import read_names, read_text
from threatsift.names.suffixes import SUFFIX_LIST


def test_a_name_under_every_rule_is_split_as_tldextract_splits_it(tmp_path):
    (tmp_path / "list").write_text(read_text(SUFFIX_LIST), "utf-8")
    oracle = TLDExtract(
        None, [(tmp_path / "list").as_uri()], fallback_to_snapshot=False, include_psl_private_domains=True,
        extra_suffixes=read_names("more-suffixes.txt"),
    )  # fmt: skip
    rules = [rule.lstrip("!").replace("*", "any") for rule in oracle.tlds if rule.isascii()]
    names = [f"www.garden.{rule}" for rule in rules]
    found = add_sites(pl.DataFrame({"name": names})).select("site", "suffix").rows()
    assert len(names) > 9000
    assert found == [(f"{each.domain}.{each.suffix}", each.suffix) for each in map(oracle, names)]


@pytest.mark.parametrize(
    ("name", "site"),
    [("www.city.kawasaki.jp", "city.kawasaki.jp"), ("a.b.c.kawasaki.jp", "b.c.kawasaki.jp"), ("a.www.ck", "www.ck")],
)
def test_an_exception_beats_its_wildcard(name, site):
    assert add_sites(pl.DataFrame({"name": [name]}))["site"][0] == site


@pytest.mark.parametrize("text", ["Mill.Example", " *.mill.example.", "@mill[.]example", "https://www.mill.example/a"])
def test_a_domain_is_read_as_users_type_it(text):
    assert read_domain(text) == "mill.example"


@pytest.mark.parametrize("text", ["", "com", "co.uk", "github.io", "192.0.2.1", "two words.example"])
def test_what_nobody_can_register_is_no_domain(text):
    assert read_domain(text) is None

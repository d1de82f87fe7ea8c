"""One measure of likeness serves the bundled brands and the user's own domains."""

import polars as pl
import pytest
from dnstwist import Fuzzer

from threatsift.names.likeness import convert_to_latin
from threatsift.names.lookalikes import find_lookalikes

OWN = ("harbourmill.example", "ibex.co.uk")


def imitated(hosts, own_domains=OWN):
    return dict(find_lookalikes(pl.Series(hosts), own_domains).select("name", "imitated").rows())


@pytest.mark.parametrize("name", ["harbourmill", "microsoft"])
@pytest.mark.parametrize("trick", [("m", "rn"), ("m", "nn"), ("o", "0"), ("i", "l"), ("o", "о"), ("r", "ŕ"), ("r", "")])
def test_a_trick_is_seen_in_a_brand_and_in_an_own_domain_alike(name, trick):
    host = f"{name.replace(*trick, 1)}.example".encode("idna").decode()
    assert imitated([host])[host].startswith(name)


def test_other_ways_to_pass_for_an_own_domain():
    hosts = [
        "harbourmill.top", "harbour-mill.example", "harbour.mill.example", "harbourmill-example.com",
        "harbourmill-sso.com", "harbourmill.example.evil.example", "harbourrnill.pages.dev", "arbourmill.example",
    ]  # fmt: skip
    assert imitated([*hosts, "lbex.co.uk"]) == dict.fromkeys(hosts, OWN[0]) | {"lbex.co.uk": OWN[1]}


def test_own_names_their_accounts_and_strangers_are_left_alone():
    hosts = [
        "harbourmill.example", "rnail.harbourmill.example", "harbourmill.zendesk.com", "harbourmill-my.sharepoint.com",
        "harbourmill.okta.com", "harbourmill.example.edgekey.net", "harbourmill.example.corp.local",
        "harbourchoir.example", "old-harbourmill-museum.example", "index.example", "apex.co.uk", "finance.example",
    ]  # fmt: skip
    assert imitated(hosts) == dict.fromkeys(hosts)


def test_an_own_domain_that_is_like_a_brand_is_no_imitation():
    assert imitated(["paypa1.example"], ()) == {"paypa1.example": "paypal"}
    assert imitated(["paypa1.example"], ["paypa1.example"]) == {"paypa1.example": None}


def test_confusable_and_invisible_characters_are_read_through():
    assert convert_to_latin("Рaу\u200bⲣ𝐚ł") == "paypal"


@pytest.mark.slow
@pytest.mark.parametrize("domain", ["harbourmill.com", "contoso.org", "north-wind.co.uk"])
def test_dnstwists_permutations_are_found(domain):
    fuzzer = Fuzzer(domain, tld_dictionary=["net", "top"])
    fuzzer.generate()
    twists = pl.DataFrame([each for each in map(dict, fuzzer.permutations()) if each["domain"] != domain])
    twists = twists.join(find_lookalikes(twists["domain"], [domain]), left_on="domain", right_on="name")
    found = dict(twists.group_by("fuzzer").agg(pl.col("imitates_own").mean()).rows())
    assert twists.height > 300 and twists["imitates_own"].mean() > 0.9
    assert all(found[kind] == 1 for kind in ("omission", "repetition", "transposition", "vowel-swap", "hyphenation"))

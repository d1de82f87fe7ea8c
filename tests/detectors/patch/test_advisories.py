"""Versions, tags and references, as projects and databases really write them."""

import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threatsift.detectors.patch.advisories.references import cite_names, list_commit_ids
from threatsift.detectors.patch.advisories.versions import Releases, parse_version
from threatsift.detectors.patch.advisories.words import Query
from threatsift.inputs.advisories.osv import parse_record
from threatsift.records.commits.advisories import OsvRecord, VersionRange

TAGS = {
    "8.4.0": "curl-8_4_0", "2.6.1": "LIBXML2_2_6_1", "1.1.1k": "OpenSSL_1_1_1k", "2.4.3": "R_2_4_3",
    "9.6.1": "REL9_6_1",
    "9.3p1": "V_9_3_P1", "4.4.0": "n4.4", "2.15.0": "rel/2.15.0", "1.0.8": "bzip2-1.0.8", "1.20.3": "go1.20.3",
    "4.1.86": "netty-4.1.86.Final", "2.7.0rc1": "v2.7.0-rc.1", "2.16.1": "log4j-2.16.1", "3.2.0+incompatible": "v3.2.0",
    "5.3.18": "v5.3.18.RELEASE", "2023.7.22": "2023.07.22", "1.26.5": "urllib3-1.26.5",
}  # fmt: skip


def test_a_version_finds_its_tag():
    releases = Releases([*TAGS.values(), "CVE-2015-7497", "latest"])
    assert {version: releases.find(version).tag for version in TAGS} == TAGS
    assert releases.find("2015.7497") is None and releases.find("2.7.0") is None


def test_the_package_chooses_among_the_tags_of_a_monorepo():
    releases = Releases(["sdk/v0.18.0", "nostr/v0.18.0", "v0.18.0", "sdk/v0.17.0", "nostr/v0.17.5"])
    assert [releases.find("0.18.0", name).tag for name in ("nostr-sdk", "nostr", "other")] == [
        "sdk/v0.18.0", "nostr/v0.18.0", "v0.18.0",
    ]  # fmt: skip
    assert [each.tag for each in releases.list_earlier(releases.find("sdk/v0.18.0"))] == ["sdk/v0.17.0"]


def test_versions_compare_as_releases_do():
    ordered = ["1.1.1", "1.1.1a", "1.1.1k", "1.2.dev1", "1.2a1", "1.2-beta2", "1.2rc1", "1.2rc10", "1.2.0", "1.10"]
    assert all(parse_version(one) < parse_version(other) for one, other in pairwise(ordered))


@pytest.mark.parametrize(
    ("text", "is_named"), [("(cve_2020_1234)", True), (":cve:`2020-1234`", True), ("CVE-2020-12345", False)]
)
def test_an_id_is_matched_whole(text, is_named):
    assert bool(re.search(cite_names(["CVE-2020-1234", "fix"]), f"fix {text}")) == is_named


def test_only_links_to_commits_and_named_fixes_are_taken():
    urls = ("https://git.example/?p=a.git;a=commit;h=aaaaaaa1", "https://example.org/a/b/blob/bbbbbbb2/x.c")
    details = "Introduced in commit ccccccc3. It is fixed in commit ddddddd4."
    assert list_commit_ids(OsvRecord(id="A", urls=urls, details=details)) == ["aaaaaaa1", "ddddddd4"]


def test_the_versions_of_a_distribution_are_not_upstreams():
    events = [{"introduced": "0"}, {"fixed": "1.1"}, {"introduced": "2.0"}]
    affected = [
        {"package": {"name": name, "ecosystem": name}, "ranges": [{"type": "ECOSYSTEM", "events": events}]}
        for name in ("PyPI", "Debian:12")
    ]
    found = parse_record({"id": "A", "affected": affected}).ranges
    assert found == (VersionRange("PyPI", None, "1.1"), VersionRange("PyPI", "2.0"))


def test_a_range_may_list_all_its_starts_first():
    events = [{"introduced": "1.0"}, {"introduced": "2.0"}, {"fixed": "1.5"}, {"fixed": "2.3"}]
    found = parse_record({"id": "A", "affected": [{"ranges": [{"type": "ECOSYSTEM", "events": events}]}]}).ranges
    assert found == (VersionRange("", "1.0", "1.5"), VersionRange("", "2.0", "2.3"))


@pytest.mark.parametrize(
    ("vector", "score"), [("AV:N/AC:L/PR:N/UI:R/S:C/C:L/I:L/A:N", 6.1), ("AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:H", 7.5)]
)
def test_cvss_scores(vector, score):
    assert parse_record({"id": "A", "summary": "", "severity": [{"score": f"CVSS:3.1/{vector}"}]}).severity == score


KEYS = "affected ranges events fixed introduced type package name versions details published severity score".split()  # noqa: SIM905
VALUES = st.recursive(
    st.none()
    | st.integers()
    | st.text(max_size=12)
    | st.sampled_from(["GIT", "0", "1.2", "9999-12-31T23:59:59-23:00"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=5))
def test_a_record_of_any_shape_is_read(fields):
    record = parse_record({**fields, "id": "A", "modified": ""})
    assert Query.read(record).flaw_id == "A"

"""Text for people holds no name that would become a link, and fields for programs are left as they are."""

import io
import json
import re
from dataclasses import replace

import pytest

import threatsift
from tests.support import ROOT
from threatsift._util.phrases import defang_host_in
from threatsift.cli.console import write_records
from threatsift.output.formats.sarif import SarifWriter
from threatsift.output.formats.table import TableWriter
from threatsift.output.report.html import HtmlWriter
from threatsift.output.safe_text import defang_subject
from threatsift.records.observables import of_url

EXAMPLES = ROOT / "examples"
PLAIN_NAME = re.compile(r"\S*\w\.example\b")


@pytest.fixture(scope="module")
def found():
    inputs = [EXAMPLES / name for name in ("office", "links.txt", "newsletter.html")]
    return list(threatsift.scan(inputs, intel=EXAMPLES / "indicators.txt", cases=True))


def written(writer, found):
    write_records(found, writer := writer(io.StringIO()))
    writer.close()
    return writer.stream.getvalue()


def test_no_output_for_people_has_a_plain_name(found):
    findings = [each for each in found if isinstance(each, threatsift.Finding)]
    results = json.loads(written(SarifWriter, findings))["runs"][0]["results"]
    # What is there to be copied into a tool must work there.
    report = re.sub(r"<dd>.*?</dd>", "", written(HtmlWriter, found))
    prose = [each.title for each in found] + [reason for each in findings for reason in each.reasons]
    for text in (written(TableWriter, found), report, " ".join(prose), str([each["message"] for each in results])):
        assert "cdn-metrics-sync" in text and not PLAIN_NAME.findall(text)
    assert "[.]" not in str([(each.peer, each.peer_names, each.observables) for each in findings])


@pytest.mark.parametrize(
    "shown",
    ["a[.]example:443", "1[.]2[.]example/a.exe", "https://a[.]example/b.c", "192.0.2.1:80", "192.0.2.0/24",
     "[2001:db8::1]:443", "::ffff:192.0.2.1", "http://192.0.2.1/a.exe", "POST /up.php"],
)  # fmt: skip
def test_only_the_host_name_of_a_peer_is_defanged(shown):
    assert defang_host_in(shown.replace("[.]", ".")) == defang_host_in(shown) == shown


def test_a_site_is_defanged_and_a_file_is_not(found):
    about = replace(found[0], observables=of_url("shop.example", "subject"))
    shown = [defang_subject(replace(about, subject=each)) for each in ("shop.example/a.php", "page.html")]
    assert shown == ["shop[.]example/a.php", "page.html"]

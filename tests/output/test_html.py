"""The report, in a real browser."""

import gzip
import shutil

import pytest

from tests.browser import chromium
from tests.support import ROOT, run
from tests.synthetic.pages import PHISHING

HOSTILE = '</pre></script><img src=//a.example/x onerror="document.title=1"><script>document.title=1</script>'


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_draws_filters_and_loads_nothing(tmp_path):
    inputs = shutil.copytree(ROOT / "examples", tmp_path / "inputs", ignore=shutil.ignore_patterns("ransomware"))
    patch = (inputs / "fix.patch").read_text()
    (inputs / "fix.patch").write_text(patch.replace("copying", HOSTILE).replace("-EINVAL;", f"-EINVAL; {HOSTILE}"))
    (inputs / "<b onclick=x>.html").write_text(PHISHING.replace("Example Bank", HOSTILE.replace("<", "&lt;")))
    leases = gzip.decompress((inputs / "office/dhcp.log.gz").read_bytes())
    (inputs / "office/dhcp.log.gz").write_bytes(gzip.compress(leases.replace(b"PC-", HOSTILE.encode())))
    for _ in range(2):  # the second time, the first report lies among the inputs
        assert run("scan", inputs, "--all", "--format", "html", "-o", inputs / "report.html").returncode == 1

    with chromium(tmp_path / "profile") as browser:
        browser.open(inputs / "report.html")

        def count(selector):
            return browser.evaluate(
                f"[...document.querySelectorAll('{selector}')].filter(e => e.checkVisibility()).length"
            )

        def choose(control, setting):
            browser.evaluate(
                f"{{const c = document.getElementById('{control}'); c.{setting}; c.dispatchEvent(new Event('input'))}}"
            )
            return count("article")

        assert (count("svg.rate"), count(".lane .ticks") > 0, count("pre .added.quoted") > 0) == (1, True, True)
        assert browser.evaluate("[document.title, document.images.length, document.scripts.length]") == [
            "threatsift report",
            0,
            1,
        ]
        assert HOSTILE in browser.evaluate("document.body.innerText")
        assert HOSTILE in browser.evaluate("[...document.querySelectorAll('.case h2')].map(e => e.innerText).join()")

        def top(selector):
            return browser.evaluate(f"document.querySelector('{selector}').getBoundingClientRect().top")

        assert top("#first") < top("#ranking") < 300 and top("#of-page") < top("#inputs")
        assert "10.1.0.28" in browser.evaluate("document.querySelector('#first').innerText")
        assert (count("#case-1 .lane"), count("#case-1 [data-use=zeek-cut]"), count("#case-1 [data-use=allow]")) == (
            2,
            2,
            2,
        )
        assert browser.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        assert count("article") > choose("alerts", "checked = true") > choose("detector", "value = 'ddos'") == 3
        assert choose("search", "value = 'SYN 192.0.2.10'") == 1
        browser.evaluate("document.querySelector('#first a').click()")
        assert count("#case-1") == 1 and 0 < top("#case-1") < 100

    methods = [event["method"] for event in browser.events]
    assert methods.count("Network.requestWillBeSent") == 1
    assert not {"Log.entryAdded", "Runtime.exceptionThrown"} & set(methods)

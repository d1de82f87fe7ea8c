"""The fuzzer's own parts, and the refusals that are cheap enough to try in each run."""

import subprocess
import sys

import pytest

from tests.fuzzing.extremes import LIMITS
from tests.fuzzing.targets import INPUT, TARGETS, raising_faults
from tests.support import ROOT, scanned
from threatsift.inputs.advisories.files import read_advisories
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.indicators.loading import read_list
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.regular_rows import COUNT, split_regular_rows
from threatsift.triage.allow_list import AllowList

PRINT_EVENTS = """
from tests.fuzzing import seeds, targets
for seed in seeds.dns()[:4] + seeds.http()[:4] + seeds.tls()[::4]:
    print([batch.events.rows() for batch in targets.events_in([seed])])
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
def test_a_seed_is_read_by_its_target(name, monkeypatch):
    """Targets take a refusal for a pass, so a seed that is refused would leave the reader unfuzzed."""
    made, initialise = [], ReadCounts.__init__

    def remember(counts, *arguments, **options):
        made.append(counts)
        initialise(counts, *arguments, **options)

    monkeypatch.setattr(ReadCounts, "__init__", remember)
    check, seeds = TARGETS[name]
    with raising_faults():
        read = check(seeds()[0])
    if name == "indicators":
        assert read_list(str(INPUT))[0].height
    elif name == "advisories":
        assert read_advisories(str(INPUT)).by_id
    elif name == "allow-lists":
        assert AllowList(str(INPUT)).may_match(["domain"])
    elif name == "marks":
        assert read[0].note.startswith("Our own")
    elif name == "packages":
        assert read[b"demo/src/a.c"] == b"new\n"
    elif made:
        assert max(counts.records for counts in made) > 0
    else:
        assert name == "scripts"  # it calls the decoders directly, and they raise


def test_a_fault_in_a_reader_reaches_the_fuzzer(monkeypatch):
    monkeypatch.setattr(Stream, "read", lambda *arguments: 1 / 0)
    check, seeds = TARGETS["access"]
    with pytest.raises(ZeroDivisionError), raising_faults():
        check(seeds()[0])


@pytest.mark.slow
def test_plain_kernels_decode_as_compiled_ones_do(capsys):
    code = f"from tests.fuzzing import plain_kernels; plain_kernels.install(){PRINT_EVENTS}"
    plain = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    exec(PRINT_EVENTS, {})
    assert plain == capsys.readouterr().out and "a.example" in plain


@pytest.mark.parametrize("name", ["wrappers", "zstd window", "capture record", "interfaces", "warc headers", "days"])
def test_a_refusal_names_its_limit(name):
    limit = LIMITS[name]
    assert limit.refusal in scanned(limit.make(limit.most + limit.step))[1][0].message


def test_blank_lines_in_a_wide_zeek_log_take_no_room():
    rows = split_regular_rows(b"7" + b"\t7" * 999 + b"\n" * 10_000, [COUNT] * 1000)
    assert rows.values.shape == (1000, 1) and rows.values.base.nbytes < 1 << 20

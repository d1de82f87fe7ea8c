"""The `scan` and `flows` commands, run as a user runs them."""

import csv
import dataclasses
import gzip
import io

import polars as pl
import pytest

import threatsift
from tests.support import ROOT, records, run
from tests.synthetic import scenarios as make
from tests.synthetic.captures import write_pcap

FLOOD = ROOT / "examples" / "flood.pcap.gz"


@pytest.mark.slow
def test_the_table_names_victim_vector_and_reasons():
    result = run("scan", FLOOD)
    assert (result.returncode, result.stderr) == (1, f"threatsift: {FLOOD}: c2 had no DNS, HTTP or TLS to go by\n")
    for text in ("192.0.2.10", "SYN flood from", "handshakes were never completed", "1 alert in 1 input"):
        assert text in result.stdout


@pytest.mark.slow
def test_jsonl_from_standard_input_is_what_the_library_yields():
    result = run("scan", "-", "--format", "jsonl", input=FLOOD.read_bytes())
    (finding,) = threatsift.scan(FLOOD)
    assert records(result, "finding") == [dataclasses.replace(finding, source="-").to_record()]
    (report,) = records(result, "input")
    assert list(report) == ["type", "schema", "source", "format", "status", "records", "skipped", "message", "judged"]


@pytest.mark.slow
def test_clean_input_exits_0_and_all_shows_what_was_close(tmp_path):
    path = write_pcap(tmp_path / "a.pcap", make.office(), make.flood(60))
    assert run("scan", path).returncode == 0
    result = run("scan", path, "--all", "--format", "jsonl", "--detector", "ddos")
    assert (result.returncode, [finding["alert"] for finding in records(result, "finding")]) == (0, [False])


@pytest.mark.slow
def test_bad_inputs_get_a_line_each_and_do_not_stop_the_others(tmp_path):
    (tmp_path / "cut.pcap").write_bytes(gzip.decompress(FLOOD.read_bytes())[:-9])
    (tmp_path / "empty").touch()
    result = run("scan", "empty", "missing", "cut.pcap", FLOOD, "--format", "jsonl", cwd=tmp_path)
    assert [report["status"] for report in records(result, "input")] == ["error", "error", "partial", "ok"]
    complaints = [line for line in result.stderr.splitlines() if not line.startswith(f"threatsift: {FLOOD}: c2 had no")]
    assert (result.returncode, len(records(result, "finding")), len(complaints)) == (2, 2, 3)


@pytest.mark.slow
def test_nothing_read_is_never_clean(tmp_path):
    (tmp_path / "README").write_text("Notes.")
    result = run("scan", tmp_path)
    assert (result.returncode, result.stdout) == (2, "Nothing could be read, so nothing was judged.\n")
    with pytest.raises(threatsift.InputError, match="holds nothing to scan"):
        list(threatsift.scan(tmp_path))


@pytest.mark.slow
def test_a_folder_may_hold_other_files_and_link_loops(tmp_path):
    (tmp_path / "README").write_text("Notes.")
    (tmp_path / "loop").symlink_to(tmp_path)
    write_pcap(tmp_path / "a", make.office())
    result = run("scan", tmp_path, "--format", "jsonl")
    assert (result.returncode, [report["format"] for report in records(result, "input")]) == (
        0,
        ["pcap", "folder"],
    )


@pytest.mark.slow
def test_hostile_names_stay_text(tmp_path):
    name = "=1+1\x1b[2J[red]\u202e"
    (tmp_path / name).write_bytes(FLOOD.read_bytes())
    table = run("scan", name, name + "missing", cwd=tmp_path)
    assert "=1+1\\x1b[2J[red]\\u202e" in table.stdout
    assert "\x1b" not in table.stdout + table.stderr
    (row,) = csv.DictReader(io.StringIO(run("scan", name, "--format", "csv", cwd=tmp_path).stdout))
    assert (row["source"][:5], row["subject"]) == ("'=1+1", "192.0.2.10")


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [["--detector", "nope"], ["--model", "nope"], ["--format", "nope"], ["-o", FLOOD], ["-o", "/no/such/x"]],
)
def test_wrong_usage_exits_2(arguments):
    result = run("scan", FLOOD, *arguments)
    assert (result.returncode, result.stdout) == (2, "")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "read"), [("flows.csv", pl.read_csv), ("flows.parquet", pl.read_parquet)])
def test_flows_writes_documented_columns_and_keeps_a_good_file_on_failure(tmp_path, name, read):
    assert run("flows", FLOOD, "-o", tmp_path / name).returncode == 0
    flows = read(tmp_path / name)
    manual = (ROOT / "docs/research/flows.md").read_text()
    assert [column for column in flows.columns if f"`{column}`" not in manual] == []
    assert run("flows", tmp_path / "missing", "-o", tmp_path / name).returncode == 2
    assert read(tmp_path / name).equals(flows)
    assert [path.name for path in tmp_path.iterdir()] == [name]

"""The same flows get the same scores, whichever meter or copy wrote them."""

import polars as pl
import pytest

import threatsift
from tests.synthetic import scenarios
from tests.synthetic.beacons import beacon, write_log
from tests.synthetic.captures import write_pcap
from tests.synthetic.tables import cic_table
from threatsift.inputs.rows.views import UNSW_RAW_COLUMNS


def scores(path, **options):
    return [(each.model, each.subject, each.score) for each in threatsift.scan(path, include_all=True, **options)]


@pytest.fixture
def expected(tmp_path):
    cic_table().write_csv(tmp_path / "clean.csv")
    return scores(tmp_path / "clean.csv")


def test_the_flood_rows_alert(tmp_path):
    # A few unanswered SYNs in a minute are also what a client sends to a dead server, so this flood is of datagrams.
    flood = {"Fwd Packet Length Min": 1400, "Fwd Packet Length Max": 1400, "Flow Duration": 50, "Flow IAT Max": 40}
    flood |= {"Total Length of Fwd Packets": 1400 * pl.col("Total Fwd Packets"), "PSH Flag Count": 0, "Idle Mean": 0}
    columns = {name: pl.when(Label="Syn").then(value).otherwise(name) for name, value in flood.items()}
    cic_table().with_columns(**columns).drop("Flow Packets/s").write_csv(tmp_path / "flood.csv")
    alerts = [each.subject for each in threatsift.scan(tmp_path / "flood.csv", detectors=["ddos"])]
    assert alerts == [f"row {number}" for number in range(33, 41)]


def test_spaces_repeated_headers_and_twin_columns_change_nothing(tmp_path, expected):
    header, *lines = cic_table().with_columns(twin=1).write_csv().replace("twin", "Idle Mean").splitlines()
    header = header.replace(",", ", ")
    (tmp_path / "messy.csv").write_text("\n".join([header, *lines[:9], header, *lines[9:]]) + "\n")
    assert scores(tmp_path / "messy.csv") == expected


def test_a_missing_column_is_derived_or_named(tmp_path, expected):
    mean = (pl.col("Total Length of Fwd Packets") / pl.col("Total Fwd Packets")).alias("Fwd Packet Length Mean")
    cic_table().with_columns(mean).drop("Total Length of Fwd Packets").write_csv(tmp_path / "derived.csv")
    assert scores(tmp_path / "derived.csv") == expected
    cic_table().drop("Bwd Packet Length Min").write_csv(tmp_path / "lacking.csv")
    with pytest.raises(threatsift.InputError, match="Bwd Packet Length Min"):
        scores(tmp_path / "lacking.csv")


def test_the_python_port_is_told_by_its_values(tmp_path, expected):
    sent, received = pl.col("Total Fwd Packets") + 1, pl.col("Total Backward Packets")
    seconds, header = pl.col("Flow Duration") / 1e6, 54 * (received > 0)
    cic_table().select(
        protocol=6,
        flow_duration=seconds,
        flow_pkts_s=(sent + received) / seconds,
        tot_fwd_pkts=sent,
        tot_bwd_pkts=received,
        totlen_fwd_pkts=pl.col("Total Length of Fwd Packets") + 54 * sent,
        totlen_bwd_pkts=pl.col("Total Length of Bwd Packets") + 54 * received,
        fwd_pkt_len_max=pl.col("Fwd Packet Length Max") + 54,
        fwd_pkt_len_min=54,
        bwd_pkt_len_max=pl.col("Bwd Packet Length Max") + header,
        bwd_pkt_len_min=header,
        flow_iat_max=pl.col("Flow IAT Max") / 1e6,
        idle_mean=0,
        syn_flag_cnt=1,
    ).write_csv(tmp_path / "port.csv")
    assert scores(tmp_path / "port.csv") == expected


@pytest.mark.parametrize("unit_us", [1e-3, 1e3, 1e6])
@pytest.mark.parametrize("times", [["Flow Duration"], ["Flow Duration", "Flow IAT Max", "Idle Mean"]])
def test_times_in_another_unit_change_nothing(tmp_path, expected, unit_us, times):
    cic_table().with_columns(pl.col(times) / unit_us).write_csv(tmp_path / "converted.csv")
    assert scores(tmp_path / "converted.csv") == expected


@pytest.mark.parametrize("unit_us", [1e-3, 1e3])
@pytest.mark.parametrize("times", [["Flow Duration"], ["Flow Duration", "Flow IAT Max", "Idle Mean"]])
def test_whole_times_in_another_unit_need_no_rate(tmp_path, unit_us, times):
    table = cic_table().drop("Flow Packets/s")
    converted = table.with_columns((pl.col(times) / unit_us).round().cast(pl.Int64))
    converted.write_csv(tmp_path / "converted.csv")
    converted.with_columns((pl.col(times) * unit_us).round().cast(pl.Int64)).write_csv(tmp_path / "usual.csv")
    assert scores(tmp_path / "converted.csv") == scores(tmp_path / "usual.csv")


@pytest.mark.parametrize(("factor", "unit"), [(0.001, "milliseconds"), (1000, "nanoseconds")])
def test_times_that_leave_their_unit_open_are_refused(tmp_path, factor, unit):
    table = cic_table().filter(Label="BENIGN").drop("Flow Packets/s")
    table.with_columns((pl.col("Flow Duration", "Flow IAT Max") * factor).cast(pl.Int64)).write_csv(tmp_path / "a.csv")
    with pytest.raises(threatsift.InputError, match=f"microseconds or {unit}.*--dialect cic-2017"):
        scores(tmp_path / "a.csv")
    assert scores(tmp_path / "a.csv", dialect="cic-2017")


def test_a_table_without_flags_is_scored_and_told_what_that_costs(tmp_path):
    cic_table().drop("^.*Flag Count$").write_csv(tmp_path / "less.csv")
    reports = []
    assert len(scores(tmp_path / "less.csv", detectors=["intrusion"], on_input=reports.append)) == 40
    assert reports[0].status == "ok" and "cannot find port scans" in reports[0].message


def test_values_that_leave_the_meter_open_ask_for_the_dialect(tmp_path):
    cic_table().with_columns(pl.col("Flow Duration") / 7e5).write_csv(tmp_path / "odd.csv")
    with pytest.raises(threatsift.InputError, match="--dialect"):
        scores(tmp_path / "odd.csv")
    assert scores(tmp_path / "odd.csv", dialect="cic-2017")


def test_headerless_unsw_files_score_as_their_named_copy(tmp_path, data):
    table = pl.read_parquet(data / "flows/unsw_nb15/raw_sample_5k.parquet").head(300)
    assert table.width == len(UNSW_RAW_COLUMNS)
    table.write_csv(tmp_path / "named.csv")
    table.write_csv(tmp_path / "bare.csv", include_header=False)
    named = scores(tmp_path / "named.csv", detectors=["intrusion"])
    assert len(named) == 300 and scores(tmp_path / "bare.csv", detectors=["intrusion"]) == named


def test_a_model_says_when_its_input_is_unfamiliar(tmp_path):
    cic_table().with_columns(pl.col("^Total.*$") * 10**7 + 10**6).write_csv(tmp_path / "odd.csv")
    reports = []
    list(threatsift.scan(tmp_path / "odd.csv", dialect="cic-2017", on_input=reports.append))
    assert "far from what" in reports[0].message


def test_row_models_run_on_captures_only_when_asked(tmp_path):
    capture = write_pcap(tmp_path / "flood.pcap", scenarios.flood(100, seconds=1))
    assert not any(subject.startswith("row") for _, subject, _ in scores(capture))
    assert len(scores(capture, models=["ddos-transformer"])) == 100
    assert len(scores(capture, detectors=["intrusion"])) == 100


def test_row_models_run_on_logs_with_what_those_record(tmp_path):
    reports, log = [], write_log(tmp_path / "conn.json", beacon(20))
    assert len(scores(log, models=["ddos-transformer"], on_input=reports.append)) == 20
    assert reports[0].status == "ok" and "estimated" in reports[0].message


def test_grouped_digits_and_a_row_of_totals_change_nothing(tmp_path, expected):
    table = cic_table()
    grouped = pl.col("Total Length of Bwd Packets").cast(pl.String).str.replace(r"(\d)(\d{3})$", "$1.$2")
    totals = "Total," + table.drop("Flow Duration", "Label").sum().write_csv(include_header=False).strip() + ",\n"
    (tmp_path / "sheet.csv").write_text(table.with_columns(grouped).write_csv() + totals)
    assert scores(tmp_path / "sheet.csv") == expected


def test_a_row_of_dashes_is_not_scored(tmp_path):
    (tmp_path / "sheet.csv").write_text(cic_table().write_csv() + "-," * 15 + "units\n")
    with pytest.raises(threatsift.InputError, match="row 41"):
        scores(tmp_path / "sheet.csv")

"""The default CIC models hold their false alarms on a meter that they have not seen."""

import polars as pl
import pytest

import threatsift
from threatsift.inputs.rows.views import FLOW_MEASURES
from threatsift.learning.recipes._rows.across_meters import AcrossMeters
from threatsift.learning.recipes._rows.meters import METERS, OURS
from threatsift.models.folder import load_model


@pytest.mark.parametrize("name", ["intrusion-cic", "ddos-table"])
def test_a_default_model_was_built_within_its_false_alarms(name):
    left_out = [each for each in load_model(name).results if each["protocol"].startswith((*METERS, "benign captures"))]
    assert len(left_out) == len(METERS) + 1
    assert max(each["metrics"]["false_alarms"] for each in left_out) <= 0.02


def test_the_end_of_a_connection_is_not_taken_for_a_port_scan(tmp_path):
    empty = dict.fromkeys(FLOW_MEASURES, 0) | {"fwd_packets": 1, "bwd_packets": 1, "duration_us": 47, "gap_max_us": 47}
    syn, fin_ack = 2, 17
    pl.DataFrame([empty | {"fwd_tcp_flags": flags} for flags in (fin_ack, syn)]).write_csv(tmp_path / "two.csv")
    assert [each.subject for each in threatsift.scan(tmp_path / "two.csv")] == ["row 2"]


def test_unanswered_datagrams_are_a_flood_and_an_idle_connection_or_a_slow_broadcast_is_not(tmp_path):
    def flow(sent, received, size, seconds, flags=0):
        sizes = {"fwd_payload_bytes": sent * size, "fwd_payload_min_bytes": size, "fwd_payload_max_bytes": size}
        counts = {"fwd_packets": sent, "bwd_packets": received, "duration_us": int(seconds * 1e6)}
        return dict.fromkeys(FLOW_MEASURES, 0) | sizes | counts | {"fwd_tcp_flags": flags}

    rows = [flow(40, 0, 700, 0.3), flow(4, 2, 0, 60, flags=2), flow(4, 0, 134, 90), flow(12, 0, 0, 60, flags=2)]
    pl.DataFrame(rows).write_csv(tmp_path / "flows.csv")
    found = threatsift.scan(tmp_path / "flows.csv", models=["ddos-table"])
    assert sorted(each.subject for each in found) == ["row 1", "row 4"]


def test_a_meter_that_is_left_out_sets_neither_trees_nor_threshold():
    def flows(meter, fold, label, size):
        sizes = {name: pl.int_range(size, size + 60).cast(pl.Float64) for name in FLOW_MEASURES}
        return pl.select(**sizes, label=label, family=pl.lit(str(label)), year=0).with_columns(
            meter=pl.lit(meter), fold=pl.lit(fold)
        )

    # The last meter's benign rows are the others' attacks: any look at them would lower its false alarms.
    parts = [flows(meter, meter, label, 100 + 900 * label) for meter in METERS[:-1] for label in (0, 1)]
    parts += [flows(METERS[-1], METERS[-1], 0, 1000), *(flows(OURS, meter, 0, 100) for meter in METERS)]
    design = AcrossMeters()
    design.classifier.settings["n_estimators"] = 3
    *others, last, _ = design.leave_each_meter_out(pl.concat(parts))
    assert last["metrics"]["false_alarms"] == 1
    assert all(each["metrics"]["false_alarms"] == 0 for each in others)

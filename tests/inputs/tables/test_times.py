"""Clocks that leave something out give the right time, or a message, and never a beacon or a flood."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

import threatsift
from threatsift.inputs.tables.times import TimeReader, parse_times

MORNING = datetime(2026, 3, 16, 8, tzinfo=UTC)


def every(minutes, count, start=MORNING):
    return [start + timedelta(minutes=minutes * number, seconds=7) for number in range(count)]


def read(texts, block=1000, zone=None):
    reader = TimeReader(zone=zone)
    blocks = [reader.read(pl.Series(texts[start : start + block])) for start in range(0, len(texts), block)]
    return [time and datetime.fromtimestamp(time / 1e6, UTC) for time in pl.concat(blocks)], " ".join(
        reader.list_assumptions()
    )


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %I:%M:%S", "%Y-%m-%d %I:%M:%S"])
@pytest.mark.parametrize(("count", "block"), [(60, 1000), (60, 7), (400, 1000)])
def test_a_12_hour_clock_is_read_by_the_order_of_its_rows(spelling, count, block):
    times = every(10, count)
    found, notes = read([time.strftime(spelling) for time in times], block)
    assert found == times
    assert "12-hour" in notes


def test_a_long_flow_in_a_morning_log_is_no_afternoon():
    times = every(10, 70, MORNING.replace(hour=1))
    times.insert(66, times[0])
    assert read([time.strftime("%d/%m/%Y %H:%M:%S") for time in times]) == (times, "")


@pytest.mark.parametrize("block", [1000, 7])
def test_times_without_a_date_cross_midnight(block):
    times = every(10, 300, datetime(1970, 1, 1, 23, tzinfo=UTC))
    times[5], times[6] = times[6], times[5]
    found, notes = read([time.strftime("%H:%M:%S.%f") for time in times], block)
    assert found == times
    assert "no date" in notes


def test_shuffled_times_without_a_date_are_refused():
    times = random.Random(1).sample(every(5, 288), 288)
    with pytest.raises(threatsift.InputError, match="no date"):
        read([time.strftime("%H:%M:%S") for time in times])


@pytest.mark.slow
@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%S%z"])
@pytest.mark.parametrize(("minutes", "block"), [(1, 1000), (1, 7), (10, 1000)])
def test_the_hour_that_a_zone_repeats(spelling, minutes, block):
    times = every(minutes, 240 // minutes, datetime(2026, 10, 24, 23, tzinfo=UTC))
    texts = [time.astimezone(ZoneInfo("Europe/Berlin")).strftime(spelling) for time in times]
    assert read(texts, block, "Europe/Berlin") == (times, "")


def test_a_zone_leaves_other_times_alone_and_says_what_it_guessed():
    texts = ["2026-10-25 02:30:00", "2026-03-29 02:30:00", "2026-03-16 08:00:00 UTC"]
    found, notes = read(texts, zone="Europe/Berlin")
    assert found == [datetime(2026, 10, 25, 0, 30, tzinfo=UTC), None, MORNING]
    assert "repeats" in notes


@pytest.mark.parametrize("name", ["Mars/Olympus", "", "../etc", "Europe"])
def test_an_unknown_zone(name):
    with pytest.raises(threatsift.UsageError, match="time zone"):
        list(threatsift.scan("-", timezone=name))


@pytest.fixture
def scanned(tmp_path):
    def scanned(rows, **options):
        header = "timestamp,src_ip,src_port,dst_ip,dst_port,proto,fwd_packets,bwd_packets,fwd_bytes,bwd_bytes\n"
        (tmp_path / "a.csv").write_text(header + "\n".join(rows) + "\n")
        reports = []
        return list(threatsift.scan(tmp_path / "a.csv", on_input=reports.append, **options)), reports[0]

    return scanned


def requests(times, spelling, most=500):
    sizes = random.Random(2)
    return [
        f"{time.strftime(spelling)},10.1.0.11,{40000 + number},203.0.113.20,443,tcp,5,4,{sizes.randint(500, most)},900"
        for number, time in enumerate(times)
    ]


def strays(times):
    return [
        f"{time},198.51.{number // 250}.{number % 250 + 1},{2000 + number},192.0.2.10,443,tcp,1,0,40,0"
        for number, time in enumerate(times)
    ]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:00"])
def test_minutes_make_no_beacon_and_hide_no_slow_one(scanned, spelling):
    moments = random.Random(1)
    chance = sorted(MORNING + timedelta(seconds=moments.uniform(0, 3600)) for _ in range(150))
    findings, report = scanned(requests(chance, spelling, 1200))
    assert (findings, report.status) == ([], "ok")
    assert "exact only to the minute" in report.message
    assert [finding.detector for finding in scanned(requests(every(10, 80), spelling))[0]] == ["c2"]


def test_seconds_set_to_zero_make_no_flood(scanned):
    findings, report = scanned(strays(f"2026-03-16 08:0{number // 800}:00" for number in range(2400)))
    assert (findings, report.status) == ([], "ok")


@pytest.mark.parametrize("zero", ["0", "1970-01-01 00:00:00", "1970-01-01 01:00:00.000", "2026-03-16 00:00:00"])
def test_missing_times_are_not_judged(scanned, zero):
    findings, report = scanned(strays([zero] * 3000))
    assert (findings, report.status, report.judged) == ([], "error", 0)
    assert "times are missing" in report.message


def test_zero_is_missing_among_dates_and_a_time_among_offsets(scanned):
    assert scanned(strays([0, 0, 1773648007.5]))[1].skipped == {"no time": 2}
    assert scanned(strays([0, 0, 7.5]))[1].status == "ok"


def test_findings_are_in_utc(scanned):
    (finding,), _ = scanned(requests(every(5, 80), "%Y-%m-%d %H:%M:%S"), timezone="Asia/Tokyo")
    assert finding.start == MORNING + timedelta(hours=-9, seconds=7)


@pytest.mark.parametrize("spelling", ["%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", " %Y-%m-%dT%H:%M:%S"])
def test_iso_times_that_start_again_are_no_afternoon(spelling):
    times = every(10, 60, MORNING.replace(hour=2)) * 2
    assert read([time.strftime(spelling) for time in times]) == (times, "")


@pytest.mark.parametrize("first", ["08:00:00.250000+0130", "08:00:00.250-02:00", "08:00:00Z", "08:00:00.25+00:00"])
def test_times_of_another_width_or_zone_than_the_first_are_read_as_written(first):
    others = ["09:00:01.000001+0130", "09:00:02.5+0130", "09:00:03+0130", "09:00:04.123456-0500", "09:00:05.123Z"]
    texts = [f"2026-03-16T{clock}" for clock in [first] * 1000 + others]
    times = parse_times(pl.Series([*texts, "2026-03-16T25:00:00Z", None]), "%Y-%m-%dT%H:%M:%S%.f%#z")
    assert times.to_list() == [*(round(datetime.fromisoformat(text).timestamp() * 1e6) for text in texts), None, None]

"""`scan` of an office day with lists of a million indicators, beside the same scan without."""

import numpy as np
import polars as pl

from benchmarks.measuring import THREATSIFT, measure, report
from tests.synthetic.office import write_office_day


def write_lists(folder, count):
    """45% addresses, 5% networks, 30% domains and 20% URLs, as a plain list and as ThreatFox's CSV. None matches."""
    random, number = np.random.default_rng(0), pl.int_range(count)
    octets = pl.DataFrame({"a": random.integers(11, 31, count), **{n: random.integers(0, 256, count) for n in "bcd"}})
    name = pl.format("{}.site-{}.invalid", number.hash() % 1_000_000, number)
    values = octets.select(
        value=pl.when(number % 20 < 9)
        .then(pl.format("{}.{}.{}.{}", *"abcd"))
        .when(number % 20 < 10)
        .then(pl.format("{}.{}.{}.0/{}", *"abc", 20 + number // 20 % 9))
        .when(number % 20 < 16)
        .then(name)
        .otherwise(pl.format("http://{}/files/{}.exe", name, "d"))
    )
    values.write_csv(plain := folder / "plain.txt", include_header=False)
    row = pl.format('"2026-01-01 10:00:00", "{}", "{}", "any", "botnet_cc", "Example", "100"', number, "value")
    header = '# "first_seen_utc","ioc_id","ioc_value","ioc_type","threat_type","malware_printable","confidence_level"'
    (table := folder / "threatfox.csv").write_text("\n".join([header, *values.select(row).to_series()]))
    return plain, table


def run(folder, scale):
    write_office_day(logs := folder / "logs", 200 * scale)
    command = [THREATSIFT, "scan", logs, "--format", "jsonl"]
    without = measure(command)
    for path in write_lists(folder, 1_000_000):
        cost = measure([*command, "--intel", path])
        report(f"scan, {200 * scale:,} hosts and a million indicators in {path.name}", cost, {"no list": without})
        print(f"    the list adds {cost.seconds - without.seconds:.2f} s", flush=True)

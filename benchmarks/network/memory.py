"""What `--state` adds to the scan of a first and a 90th office day, and `hunt` on 90 such days, beside zgrep on one."""

import shutil
from datetime import timedelta

import polars as pl

from benchmarks.measuring import THREATSIFT, expect, measure, report
from benchmarks.network.indicators import write_lists
from tests.synthetic.office import write_office_day
from threatsift._util.times import DAY_US
from threatsift.memory.history.catalog import Catalog
from threatsift.memory.history.parts import GROUP_ROWS

DAYS = 90
POPULAR_NAME = "dci.sophosupd.com"


def repeat_day(state, days=DAYS):
    """Copy the folder's one day to the days before it. A third of the names that few hosts use differ on each day."""
    catalog, name = Catalog.load(state), pl.col("name")
    seen = pl.read_parquet(state / "seen/*/*.parquet").filter(kind="name").group_by("name").len()
    rare = seen.filter(pl.col("len") < 3, name.hash() % 3 == 0)["name"]
    copies = []
    for part in catalog.parts:
        rows = pl.read_parquet(state / part.path)
        changing = rows["name"].is_in(rare.implode()).arg_true() if "name" in rows else None
        for back in range(1, days):
            times = {"first_us": part.first_us - back * DAY_US, "last_us": part.last_us - back * DAY_US}
            copy = part._replace(day=part.day - back, **times)
            moved = rows.with_columns(pl.col("day") - timedelta(back))
            if changing is not None:
                moved = moved.with_columns(rows["name"].scatter(changing, f"d{back}" + rows["name"].gather(changing)))
            (state / copy.path).parent.mkdir(exist_ok=True)
            moved.write_parquet(state / copy.path, compression_level=1, row_group_size=GROUP_ROWS)
            copies.append(copy)
    catalog.replace_parts((), copies).save()


def forget_last_day(state):
    """Take the latest day out of the folder, so that its logs are new to it again."""
    catalog = Catalog.load(state)
    last_day = max(part.day for part in catalog.parts)
    catalog.replace_parts([part for part in catalog.parts if part.day == last_day], ()).save()


def run(folder, scale):
    hosts, logs, state = 200 * scale, folder / "logs", folder / "state"
    planted = next(each for each in write_office_day(logs, hosts) if each.get("name"))
    scan = [THREATSIFT, "scan", logs, "--format", "jsonl"]
    without = measure(scan)
    cost = measure([*scan, "--state", state], before=lambda: shutil.rmtree(state, ignore_errors=True))
    report(f"scan --state, an office day of {hosts:,} hosts", cost, {"without --state": without})
    size_mb = sum(path.stat().st_size for path in state.rglob("*") if path.is_file()) / 1e6
    print(f"    it adds {cost.seconds / without.seconds - 1:.0%} to the time, and stores {size_mb:.1f} MB")

    repeat_day(state)
    # This scan saves the index of peers, which daily scans would have made a block at a time.
    measure([*scan, "--state", state], repeats=1)
    cost = measure([*scan, "--state", state], repeats=1, before=lambda: forget_last_day(state))
    report(f"the same after {DAYS - 1} such days", cost, {"without --state": without})
    print(f"    it adds {cost.seconds / without.seconds - 1:.0%} to the time")

    listed, _ = write_lists(folder, 1_000_000)
    with listed.open("a") as file:
        file.write(f"{planted['name']}\n")
    host = planted["hosts"][0]
    questions = {
        "one host": ["--host", host],
        "a rare name": ["--peer", planted["name"]],
        "a name that most hosts use": ["--peer", POPULAR_NAME],
        "a million indicators": ["--intel", listed],
    }
    zgrep = measure(["zgrep", "-cF", planted["name"], *sorted(logs.iterdir())])
    for title, question in questions.items():
        command = [THREATSIFT, "hunt", "--state", state, "--format", "jsonl", *question]
        cost = measure(command, check=lambda stdout, _: expect("the host", host in stdout, True))
        report(f"hunt, {DAYS} days of {hosts:,} hosts, {title}", cost, {"zgrep, on one day": zgrep})

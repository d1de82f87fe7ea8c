"""A generated week, scanned a day at a time with `--state`: each day's new false cases, and the implants' ranks."""

import json
import shutil
import subprocess

from benchmarks.measuring import THREATSIFT
from tests.synthetic.office import write_day_of_week

# By the day on which it arrives: the host's number, a name, the seconds between check-ins, and their jitter.
IMPLANTS = {
    2: (11, "cdn.harbor-metrics.example", 300, 0.2),
    3: (23, "api.northgate-sync.example", 3600, 0),
    4: (37, "static.ridge-assets.example", 6 * 3600, 0.05),
    6: (41, "img.quartz-fonts.example", 1800, 0.01),
}


def run(folder, scale):
    hosts, logs = 200 * scale, folder / "logs"
    print(f"a week of {hosts:,} hosts")
    for day in range(7):
        implants = [implant for arrival, implant in IMPLANTS.items() if arrival <= day]
        write_day_of_week(logs, day, hosts, implants=implants)
        command = [THREATSIFT, "scan", logs, "--state", folder / "state", "--cases", "--format", "jsonl"]
        records = [json.loads(line) for line in subprocess.run(command, stdout=subprocess.PIPE).stdout.splitlines()]
        shutil.rmtree(logs)
        cases = [record for record in records if record["type"] == "case"]
        names = {record["id"]: record["peer_names"] for record in records if record["type"] == "finding"}
        peers = [{name for each in case["findings"] for name in names[each]} for case in cases]
        planted = {implant[1] for implant in implants}
        false = [case for case, own in zip(cases, peers, strict=True) if planted.isdisjoint(own)]
        print(f"    day {day + 1}: {len(false)} false cases, {sum(case['is_new'] for case in false)} of them new")
        for rank, (case, own) in enumerate(zip(cases, peers, strict=True), 1):
            if case["is_new"] and planted & own:
                print(f"        {min(planted & own)} is new, at rank {rank}", flush=True)

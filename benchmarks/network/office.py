"""`scan` of a generated office day's Zeek logs: its cost, the planted hosts it finds, and the others it names."""

import json

from benchmarks.measuring import PATIENCE_S, THREATSIFT, measure, report
from tests.synthetic.office import write_office_day


def run(folder, scale):
    hosts, logs, output = 200 * scale, folder / "logs", folder / "findings.jsonl"
    truth = write_office_day(logs, hosts)
    cost = measure([THREATSIFT, "scan", logs, "--format", "jsonl", "-o", output])
    report(f"scan, an office day of {hosts:,} hosts", cost)
    if cost.seconds >= PATIENCE_S:
        print(f"    stopped at {PATIENCE_S} s")
        return
    records = map(json.loads, output.read_text().splitlines())
    alerts = [record for record in records if record["type"] == "finding" and record["alert"]]
    named = {alert[side] for alert in alerts for side in ("subject", "peer")}
    for attack in truth:
        title = f"{attack['kind']} {attack.get('name') or attack.get('server', '')}".strip()
        print(f"    {title}: {len(named.intersection(attack['hosts']))} of {len(attack['hosts'])} hosts in an alert")
    planted = {host for attack in truth for host in attack["hosts"]}
    others = [alert["subject"] for alert in alerts if planted.isdisjoint((alert["subject"], alert["peer"]))]
    print(f"    other alerts: {len(others)}, on {len(set(others))} hosts", flush=True)

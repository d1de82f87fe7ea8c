"""Zeek records for probe's tests, and a scan of them."""

import json

import threatsift

START = 1773648000
HOST, OUTSIDER, SERVER = "10.0.0.5", "203.0.113.9", "10.0.9.9"
UNANSWERED = {"conn_state": "S0", "history": "S", "orig_pkts": 1, "resp_pkts": 0, "orig_bytes": 0, "resp_bytes": 0}
REFUSED = {**UNANSWERED, "conn_state": "REJ", "history": "Sr", "resp_pkts": 1}
DATAGRAM = {**UNANSWERED, "proto": "udp", "history": "D", "orig_bytes": 40}
PING = {**UNANSWERED, "proto": "icmp", "conn_state": "OTH", "history": ""}


def session(sent, received, duration=3):
    sizes = {"orig_bytes": sent, "resp_bytes": received, "duration": duration}
    return {"conn_state": "SF", "history": "ShADdFf", "orig_pkts": 12, "resp_pkts": 12, **sizes}


def record(log, second, client, server, port, **fields):
    ends = {"id.orig_h": client, "id.orig_p": 50_000, "id.resp_h": server, "id.resp_p": port}
    return {"_path": log, "ts": START + second, "uid": "C1", **ends, **fields}


def conn(second, client, server, port, shape=UNANSWERED):
    return record("conn", second, client, server, port, **{"proto": "tcp", "duration": 0, **shape})


def inside(number):
    return f"10.1.{number // 250}.{number % 250 + 1}"


def scattered(number):
    return f"{11 + number % 80}.{number * 7 % 250}.{number % 199}.7"


def written(folder, records):
    (path := folder / "logs.json").write_text("".join(json.dumps(each) + "\n" for each in records))
    return path


def probes(folder, records, **options):
    return list(threatsift.scan(written(folder, records), detectors=["probe"], **options))

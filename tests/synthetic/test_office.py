"""The generated office day: what is built on it relies on these properties."""

import polars as pl

from tests.synthetic.office import write_office_day


def read(path):
    fields = next(line for line in path.read_text().splitlines() if line.startswith("#fields")).split("\t")[1:]
    return pl.read_csv(
        path, separator="\t", comment_prefix="#", has_header=False, new_columns=fields, infer_schema=False
    )


def test_a_seed_gives_the_same_day(tmp_path):
    def day(name, seed):
        write_office_day(tmp_path / name, 10, 0.5, seed)
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    assert day("first", 0) == day("again", 0) != day("other", 1)


def test_the_logs_agree_with_each_other_and_with_the_truth(tmp_path):
    truth = write_office_day(tmp_path, 20, 2, gzipped=False)
    conn, dns, http, ssl, ssh = (read(tmp_path / f"{name}.log") for name in ("conn", "dns", "http", "ssl", "ssh"))
    assert conn["uid"].is_unique().all()
    for log in (dns, http, ssl, ssh):
        assert 0 < log.height == log.join(conn, on=["uid", "id.orig_h", "id.resp_h", "id.resp_p"]).height
    answers = dns.select("id.orig_h", server_name="query", **{"id.resp_h": "answers"})
    assert ssl.join(answers, on=answers.columns, how="anti").height <= 1  # a lookup may precede the first second
    addresses = pl.concat([conn["id.orig_h"], conn["id.resp_h"]])
    assert addresses.str.contains(r"^(10|198\.1[89]|192\.0\.2|198\.51\.100|203\.0\.113)\.").all()
    for beacon in (attack for attack in truth if attack["kind"] == "beacon"):
        calls = ssl.filter(server_name=beacon["name"]) if "name" in beacon else http.filter(host=beacon["server"])
        assert set(calls["id.orig_h"]) == set(beacon["hosts"])

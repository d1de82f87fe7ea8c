"""`scan --advisories` with 100 advisories and a generated history of 30,000 commits, beside `git log -p`.

Nothing names a fix, and each advisory has a release of its own, so that the whole history must be searched.
"""

import json
import re

from benchmarks.content.history import write_repository
from benchmarks.measuring import THREATSIFT, expect, measure, report
from tests.synthetic.repositories import git

COMMITS, LINES_IN_FILE = 30_000, 300


def write_advisories(repository, path, count, commits=COMMITS):
    """Tag the releases, and describe one commit of each by the names in its diff. Return these commits."""
    ids = git(repository, "rev-list", "--reverse", "main").decode().split()
    size = commits // count
    tags = "".join(f"create refs/tags/v1.{number} {ids[number * size]}\n" for number in range(count + 1))
    git(repository, "update-ref", "--stdin", input=tags.encode())
    fixes = [ids[number * size // 25 * 25 + 25] for number in range(count)]
    with path.open("w") as file:
        for number, fix in enumerate(fixes):
            diff = git(repository, "show", "--format=", fix).decode(errors="replace")
            words = [*re.findall(r"^\+\+\+ b/(.*)", diff, re.M), *re.findall(r"\b[a-z]+_\w+", diff)[:3]]
            events = [{"introduced": "0"}, {"fixed": f"1.{number + 1}"}]
            affected = [{"ranges": [{"type": "ECOSYSTEM", "events": events}]}]
            record = {"id": f"EXAMPLE-{number}", "details": f"Overflow in {' '.join(words)}", "affected": affected}
            file.write(json.dumps(record) + "\n")
    return fixes


def run(folder, scale):
    repository, path = folder / "repository", folder / "advisories.jsonl"
    repository.mkdir()
    count = 100 * scale
    write_repository(repository, COMMITS + 1, LINES_IN_FILE)
    fixes = write_advisories(repository, path, count)

    def check(stdout, stderr):
        records = [each for each in map(json.loads, stdout.splitlines()) if each["type"] == "advisory"]
        expect("advisories", len(records), count)
        found = sum(fixes[int(each["id"].partition("-")[2])] in each["candidates"] for each in records)
        expect("nine in ten fixes among the candidates", found >= 0.9 * count, True)

    command = [THREATSIFT, "scan", repository, "--advisories", path, "--format", "jsonl"]
    peers = {"git log -p": measure(["git", "-C", repository, "log", "-p"])}
    report(f"{count:,} advisories, {COMMITS:,} commits", measure(command, check=check), peers)
    report("the same against the oldest release", measure([*command, "--against", "v1.0"], check=check), peers)

"""`scan` of a generated git history, beside `git log -p`."""

import random
import sysconfig
from pathlib import Path

from benchmarks.measuring import THREATSIFT, measure, report
from tests.synthetic.repositories import FIX, git

_MESSAGES = ["Add an option", "Tidy up the naming", "Handle empty input", "Speed up the main loop", "Update comments"]


def commits(count, most_lines):
    """Each commit moves some lines about in up to three modules of the standard library. One in 25 reads as a fix."""
    draw = random.Random(0)
    files = {
        path.name: path.read_bytes().splitlines(True)[:most_lines]
        for path in Path(sysconfig.get_path("stdlib")).glob("*.py")
    }
    names = sorted(name for name, lines in files.items() if len(lines) > 100)
    for number in range(count):
        message = (FIX if number % 25 == 0 else draw.choice(_MESSAGES)).encode()
        yield b"commit refs/heads/main\ncommitter Example <user@example.invalid> %d +0000\n" % (1_700_000_000 + number)
        yield b"data %d\n%s\n" % (len(message), message)
        for name in draw.sample(names, draw.randint(1, 3)) if number else names:
            lines, donor, size = files[name], files[draw.choice(names)], draw.randint(1, 20)
            at, start = draw.randrange(len(lines) - size), draw.randrange(len(donor) - size)
            lines[at : at + size] = donor[start : start + size]
            yield b"M 100644 inline %s\ndata %d\n%s\n" % (name.encode(), sum(map(len, lines)), b"".join(lines))


def write_repository(folder, count, most_lines=None):
    git(folder, "init", "--bare", "--initial-branch", "main")
    with (folder / "stream").open("w+b") as stream:
        stream.writelines(commits(count, most_lines))
        stream.seek(0)
        git(folder, "fast-import", "--quiet", stdin=stream)
    (folder / "stream").unlink()


def run(folder, scale):
    write_repository(folder, scale * 10_000)
    peers = {"git log -p": measure(["git", "-C", folder, "log", "-p"])}
    report(f"scan, {scale * 10_000:,} commits", measure([THREATSIFT, "scan", folder]), peers)
    report("scan, the newest 20", measure([THREATSIFT, "scan", folder, "--range", "main~20..main"]))

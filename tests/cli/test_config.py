"""The site's file, shell completion, and the models as JSON."""

import json
import os
import re
import shlex
import subprocess
import sys
from inspect import signature
from pathlib import Path

import pytest
from typer.main import get_group
from typer.testing import CliRunner

import threatsift
from tests.support import ROOT
from threatsift.cli import app
from threatsift.cli.config import _SETTINGS, _list_options
from threatsift.configured import _KEYWORDS
from threatsift.errors import UsageError
from threatsift.models.folder import BUNDLED, list_bundled_names

BEACON = str(ROOT / "examples" / "beacon.conn.json")
(SITE,) = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/operating/configuration.md").read_text())


@pytest.fixture
def site(tmp_path):
    (tmp_path / "my site").mkdir()
    return tmp_path / "my site" / "site.toml"


def parsed(site, text, line):
    """What the command's function would be given."""
    site.write_bytes(text if isinstance(text, bytes) else text.encode())
    name, *arguments = shlex.split(line)
    program = get_group(app)
    parent = program.make_context("threatsift", [name])
    return program.commands[name].make_context(name, ["--config", str(site), *arguments], parent=parent).params


def test_each_command_takes_its_keys_of_the_manuals_file(site):
    scan, watch, flows = (parsed(site, SITE, line) for line in ("scan a", "watch", "flows a -o b.csv"))
    assert scan["timezone"] == watch["timezone"] == flows["timezone"] == "Europe/Berlin"
    assert (scan["format"], watch["format"], watch["listen"]) == ("table", "ocsf", "2055")
    assert list(scan["intel"]) == [str(site.parent / "lists/indicators.txt")]
    assert (watch["allow"], watch["state"]) == (str(site.parent / "allow.txt"), str(site.parent / "state"))
    assert shlex.split(watch["on_alert"]) == [str(site.parent / "notify"), "--team", "network"]


@pytest.mark.parametrize(
    ("text", "line", "name", "value"),
    [
        ('date_order = "dmy"', "scan a", "date_order", "dmy"),
        ('\ufeffDate-Order = "dmy"\r\n', "scan a", "date_order", "dmy"),
        ('date-order = "dmy"'.encode("utf-16"), "scan a", "date_order", "dmy"),
        ("all = true", "scan a", "include_all", True),
        ("all = true", "scan a --no-all", "include_all", False),
        ("sampling = 10", "scan a --sampling 20", "sampling", 20),
        ("sampling = 10", "scan a --config ''", "sampling", None),
        ("sampling = 10\n[scan]\nsampling = 30", "scan a", "sampling", 30),
        ('inside = "192.0.2.0/24"', "scan a", "inside", ["192.0.2.0/24"]),
        ('inside = ["192.0.2.0/24"]', "scan a --inside 198.51.100.0/24", "inside", ["198.51.100.0/24"]),
        ('model = "c2"', "scan a", "model", ["c2"]),
        ('allow = "~/allow.txt"', "scan a", "allow", str(Path.home() / "allow.txt")),
        ('format = "csv"', "watch -", "format", "table"),
        ("cases = true", "scan a --format ocsf", "cases", False),
        ('listen = 2055\nexporter = "192.0.2.1"', "watch -", "listen", None),
        ('listen = 2055\nexporter = "192.0.2.1"', "watch --follow a", "exporter", None),
        ('on-alert = "logger -t a/b"', "watch -", "on_alert", "logger -t a/b"),
        ("false-alarms = 0.01", "calibrate c2 a -o b", "false_alarms", 0.01),
        ('false-alarms = "1%"', "calibrate c2 a -o b", "false_alarms", 0.01),
    ],
)
def test_values(site, text, line, name, value):
    found = parsed(site, text, line)[name]
    assert (list(found) if isinstance(found, tuple) else found) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('timezon = "UTC"', 'no option "timezon"; did you mean timezone'),
        ('config = "other.toml"', 'no option "config"'),
        ('[scan]\nwebhook = "a"', "an option of watch, not of scan"),
        ("[site]\njobs = 2", 'no command for the table "site"'),
        ('date-order = "dmy"\ndate_order = "mdy"', "given twice"),
        ('fetch = "false"', "fetch: give true or false"),
        ("jobs = true", "jobs: give a whole number"),
        ("jobs = 0", "jobs: .*1"),
        ('allow = ["a", "b"]', "allow: give text in quotes$"),
        ("inside = [1]", "inside: give text in quotes, or a list"),
        ('inside = ["ours"]', "inside: .*'ours'"),
        ('format = "xml"', "format: .*jsonl"),
        ('allow = ""', "allow: the text is empty"),
        ('[watch]\non-alert = "\'./a"', "on-alert: no closing quotation"),
        ("\ntimezone = Europe/Berlin", "not TOML: .*line 2"),
        (b'allow = "\xe9"', "not UTF-8"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="nested"),
        pytest.param("#" * 1_100_000, "at most 1 MiB", id="large"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(site, text, message):
    with pytest.raises(UsageError, match=f"site.toml: .*{message}"):
        parsed(site, text, "scan a")


def test_the_file_is_never_overwritten(site):
    with pytest.raises(UsageError, match="is the configuration"):
        parsed(site, 'output = "site.toml"', "scan a")


def test_the_file_is_read_only_when_named(site, monkeypatch):
    (site.parent / "allow.txt").write_text("203.0.113.77\n")
    for name in ("site.toml", "threatsift.toml", ".threatsift.toml"):
        (site.parent / name).write_text('allow = "allow.txt"\nformat = "jsonl"\ndetector = "c2"\nwebhook = "x"')
    monkeypatch.chdir(site.parent)
    assert CliRunner().invoke(app, ["scan", BEACON]).exit_code == 1
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("THREATSIFT_CONFIG", str(site))
    result = CliRunner().invoke(app, ["scan", BEACON])
    assert (result.exit_code, sum(json.loads(result.stdout)["suppressed"].values())) == (0, 1)
    options = ({}, {"config": site}, {"config": site, "allow": None})
    assert [len(list(threatsift.scan(BEACON, **each))) for each in options] == [1, 0, 1]


@pytest.mark.parametrize("function", [threatsift.scan, threatsift.watch])
def test_every_key_of_a_command_is_a_keyword_in_python(function):
    names = {option.name for option in _list_options(get_group(app).commands[function.__name__]).values()}
    assert {_KEYWORDS.get(name, name) for name in names} <= {None, *_SETTINGS, *signature(function).parameters}


@pytest.mark.slow
def test_bash_completes():
    wanted = {
        "sc": "scan",
        "scan --conf": "--config",
        "watch --format o": "ocsf",
        "scan --config missing.toml --detector dd": "ddos",
        "scan --timezone Europe/Berl": "Europe/Berlin",
        "scan exam": "",  # Bash then completes file names
    }
    script = 'eval "$(threatsift --show-completion)"; complete -p threatsift\n' + "".join(
        f"COMP_WORDS=(threatsift {line}) COMP_CWORD={len(line.split())}\n"
        '_threatsift_completion threatsift; echo "${COMPREPLY[*]}"\n'
        for line in wanted
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert result.stdout.splitlines() == ["complete -o default -F _threatsift_completion threatsift", *wanted.values()]


def test_models_as_json():
    listed = json.loads(CliRunner().invoke(app, ["models", "--format", "json"]).stdout)
    assert [model["name"] for model in listed] == list_bundled_names()
    one = json.loads(CliRunner().invoke(app, ["models", "c2", "--format", "json"]).stdout)
    assert one in listed and one.items() >= json.loads((BUNDLED / "c2" / "model.json").read_text()).items()

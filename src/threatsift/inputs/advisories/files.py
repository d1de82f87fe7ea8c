"""Finding the OSV records in a file, JSON lines, a folder or an archive."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from threatsift.errors import InputError
from threatsift.inputs.advisories.osv import parse_record
from threatsift.inputs.containers.opening import read_members
from threatsift.inputs.sources import Source
from threatsift.inputs.streams import convert_to_utf8, mend_json_escapes
from threatsift.records.commits.advisories import OsvRecord

MOST_ADVISORIES, MAX_FILE_BYTES = 20_000, 256 << 20
_RECORD_NAME = re.compile(r"\.(?:json|jsonl|ndjson|osv|ya?ml|zip|tar|tgz)(?:\.(?:gz|xz|bz2|zst))?$", re.I)
_YAML_NAME = re.compile(r"\.ya?ml(?:\.\w+)?$", re.I)
# Those of OSV, of the CVE List and of NVD.
_ADVISORY_KEYS = ("affected", "aliases", "cveMetadata", "cve", "vulnerabilities")
# A failed download leaves the server's refusal under such a name.
_ADVISORY_NAME = re.compile(r"(?:^|[/!])(?:GHSA-\w{4}|[A-Z]+-\d{4})-[\w-]+\.[^/!]+$")
_SPACE = re.compile(r"\s*")


@dataclass
class Records:
    """The advisories by id, and what could not be read."""

    by_id: dict[str, OsvRecord] = field(default_factory=dict)
    # For each damaged file, a sentence on it.
    damage: list[str] = field(default_factory=list)
    # For each JSON value that is no OSV record, the name of its file.
    others: list[str] = field(default_factory=list)


def read_advisories(path: str) -> Records:
    """Return the records under a path. Of several with one id, the last is kept."""
    records = Records()
    for source in _list_files(path, records):
        try:
            for member in read_members(source):
                if member.folder is None or (_RECORD_NAME.search(member.name) and "/._" not in member.name):
                    _read_file(member, records)
        except InputError as error:
            records.damage.append(f"{source.name} {error}")
        if len(records.by_id) > MOST_ADVISORIES:
            raise InputError(f"holds more than {MOST_ADVISORIES:,} advisories; give those of one project")
    return records


def _list_files(path: str, records: Records) -> Iterator[Source]:
    """Yield the files that may hold records. A folder that cannot be listed is noted as damage."""

    def note_damage(error: OSError) -> None:
        records.damage.append(f"{error.filename} cannot be read: {error.strerror}")

    if not Path(path).is_dir():
        yield Source(path)
        return
    for directory, folders, files in os.walk(path, onerror=note_damage):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(directory, name) for name in sorted(files) if _RECORD_NAME.search(name) and name[0] != ".")
        yield from (Source(str(each)) for each in paths if each.is_file())


def _read_file(source: Source, records: Records) -> None:
    try:
        with source.open() as stream:
            text_stream = convert_to_utf8(stream)
            content = text_stream.peek(MAX_FILE_BYTES + 1)
            text_stream.raise_damage()
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"is larger than {MAX_FILE_BYTES >> 20} MB; give the advisories of one project")
        text = content.decode(errors="replace")
        if not text.strip():
            raise InputError("is empty")
        is_meant_as_advisory = bool(_ADVISORY_NAME.search(source.name))
        for value in _parse_yaml(text) if _YAML_NAME.search(source.name) else _parse_json(text):
            # OSV's API wraps its answer in `vulns`.
            inner = value.get("vulns", value) if isinstance(value, dict) else value
            for each in inner if isinstance(inner, list) else [inner]:
                record = parse_record(each)
                if record:
                    records.by_id[record.id] = record
                elif is_meant_as_advisory or (isinstance(each, dict) and not each.keys().isdisjoint(_ADVISORY_KEYS)):
                    records.damage.append(
                        f"{source.name} has an advisory without an id, or one that is not in OSV's format"
                    )
                else:
                    records.others.append(source.name)
    except InputError as error:
        records.damage.append(f"{source.name} {error}")


def _parse_json(text: str) -> Iterator[object]:
    """Yield the values in a text, which may be one or many. After a damaged one, go on at the next line that can."""
    text, decoder, at, problem = mend_json_escapes(text), json.JSONDecoder(), 0, None
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, at = decoder.raw_decode(text, at)
            yield value
        except (ValueError, RecursionError) as error:
            if problem:
                break
            problem, at = error, text.find("\n{", at) + 1 or len(text)
    if problem:
        raise InputError(f"is not JSON ({problem})")


def _parse_yaml(text: str) -> Iterator[object]:
    """Yield the documents of a YAML text, as PyPA and OSS-Fuzz publish their records. Every value stays text."""
    import yaml

    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            if isinstance(event, yaml.AliasEvent):
                raise InputError("uses YAML aliases, which are not read; convert it to JSON")
        yield from yaml.load_all(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"is not YAML ({' '.join(str(error).split())[:200]})") from None

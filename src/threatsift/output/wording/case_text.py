"""What the table and the report both say of a case."""

from collections import Counter, defaultdict

from threatsift._util.phrases import defang_host_in, format_size, join_words, quote
from threatsift.records.cases import Case, Download, Step
from threatsift.records.findings import Finding
from threatsift.triage.cases.joining import MOST_RELATED
from threatsift.triage.cases.stories import rank_finding
from threatsift.triage.cases.techniques import list_techniques, name_technique
from threatsift.triage.kinds import BREAK_IN, CONTROLLER, KINDS

_RELATIONS = {"shares": "Shares {via} with", "came from": "Was reached from", "went to": "Went on to"}
_LONGEST_URL, _MOST_TECHNIQUES, _MOST_SUPPORT = 200, 2, 3
_BROKEN_INTO = "Check this host's own log for the login, end the session and change the account's password."


def group_related(case: Case) -> dict[str, list[str]]:
    """Return the related hosts, under the words that lead up to them."""
    hosts = defaultdict(list)
    for each in case.related:
        hosts[_RELATIONS[each.relation].format(via=defang_host_in(each.via))].append(each.subject)
    return hosts


def tell_related(case: Case) -> list[str]:
    """Return a sentence for each way in which other hosts are related."""
    more = ["others"] if len(case.related) == MOST_RELATED else []
    return [f"{words} {join_words([*subjects, *more])}" for words, subjects in group_related(case).items()]


def tell_memory(case: Case) -> str:
    """Say what `--state` knows of the case, or nothing without it."""
    age = f"since {case.first_seen:%Y-%m-%d}" if case.first_seen else ""
    mark = f"marked {case.mark}" if case.mark else ""
    if case.note:
        mark += f": {quote(case.note)}"
    return ", ".join(filter(None, ["new" if case.is_new else age, mark]))


def list_host_names(case: Case) -> list[str]:
    """Return what is known of the machine besides its address: its name, its user and its MAC address."""
    return [each for each in (case.host_name, case.host_user and f"user {case.host_user}", case.host_mac) if each]


def tell_download(download: Download) -> str:
    """Say what was downloaded, and from where."""
    words = [
        f"Downloaded {download.type}",
        download.name and quote(download.name),
        download.bytes and f"of {format_size(download.bytes)}",
        download.url and f"from {defang_host_in(download.url[:_LONGEST_URL])}",
    ]
    return " ".join(word for word in words if isinstance(word, str))


def name_techniques(step: Step) -> str:
    """Return the ids and names of a step's ATT&CK techniques."""
    return ", ".join(map(name_technique, step.techniques))


def advise(case: Case) -> str:
    """Say what to do first about the case."""
    if any(each.kind == BREAK_IN and each.host != case.subject for each in case.timeline):
        return _BROKEN_INTO
    return next(KINDS[kind].advice for kind in KINDS if kind in case.kinds)


def is_controller(finding: Finding) -> bool:
    """Say whether the finding is of a host that talks to a suspected controller."""
    return finding.kind == CONTROLLER


def lacks_ticks(findings: list[Finding]) -> bool:
    """Say whether one has more check-ins than it kept the times of."""
    return any(is_controller(each) and next(iter(each.details.get("starts_s", ())), 0) > 0 for each in findings)


def describe_credit(finding: Finding) -> str:
    """Say who found it, how surely, as which technique, and since when."""
    if not finding.alert:
        return f"{finding.verdict} from {finding.details.get('sensor', finding.detector)}"
    parts = [
        f"{finding.detector} {finding.score:.2f}",
        finding.subject if finding.is_row or finding.host is None else "",
        *map(name_technique, list_techniques(finding)[:_MOST_TECHNIQUES]),
        f"since {finding.first_seen:%Y-%m-%d}" if finding.first_seen and not finding.is_new else "",
        f"marked {finding.mark}" if finding.mark else "",
    ]
    return ", ".join(filter(None, parts))


def pick_steps(case: Case, most: int) -> list[Finding]:
    """Return its timeline, cut so that each kind of alert keeps its new and its highest findings. Alerts go first."""
    counts, places = Counter[str](), {}
    for at, finding in sorted(enumerate(case.timeline), key=lambda step: rank_finding(step[1])):
        counts[finding.kind] += 1
        # A sensor can report one host dozens of times, which must not bury the alerts.
        if finding.alert or counts[finding.kind] <= _MOST_SUPPORT:
            places[at] = not finding.alert, counts[finding.kind]
    return [case.timeline[at] for at in sorted(sorted(places, key=places.__getitem__)[:most])]

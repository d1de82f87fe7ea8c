"""What a host can be seen to do to another, and what each sign is worth. The scores and counts are set, not learned."""

from typing import Literal, NamedTuple

import polars as pl

Verdict = Literal["lateral movement", "credential theft", "share encryption"]
MOVEMENT: Verdict = "lateral movement"
THEFT: Verdict = "credential theft"
ENCRYPTION: Verdict = "share encryption"
ACTOR, TARGET = ["src_high", "src_low"], ["dst_high", "dst_low"]
# A row of evidence. `item` is the file, account or service that it is about, or else empty.
COLUMNS = [*ACTOR, *TARGET, "sign", "item", "dst_port", "count", "first_us", "last_us", "source"]


class Sign(NamedTuple):
    """One thing that a host can be seen to do to others, with its score and its wording."""

    verdict: Verdict
    score: float
    # Its technique in MITRE ATT&CK.
    technique: str
    # What the host did, with `{targets}` and perhaps `{items}` to fill in.
    phrase: str
    # What an item is, if they are to be shown.
    noun: str | None = None
    # It counts only with this many different items, or targets, within this many minutes.
    fewest: int = 1
    of: Literal["item", "target"] = "item"
    minutes: int = 10
    # Whether administrators and their software do the same.
    is_also_honest: bool = True


def _define_sweep(verdict: Verdict, score: float, technique: str, phrase: str, fewest: int = 10) -> Sign:
    return Sign(verdict, score, technique, phrase, fewest=fewest, of="target", minutes=30)


def _define_attack(
    verdict: Verdict, score: float, technique: str, phrase: str, noun: str | None, fewest: int = 1
) -> Sign:
    return Sign(verdict, score, technique, phrase, noun, fewest, is_also_honest=False)


SIGNS = {
    "attack tool": _define_attack(
        MOVEMENT, 0.9, "T1021.002", "used an attack tool's pipe or file on {targets}", "file"
    ),
    "new service": Sign(MOVEMENT, 0.85, "T1569.002", "created a service on {targets}"),
    "program copy": Sign(MOVEMENT, 0.8, "T1570", "copied {items} to an admin share of {targets}", "program"),
    "task": Sign(MOVEMENT, 0.8, "T1053.005", "scheduled a task on {targets}"),
    "changed service": Sign(MOVEMENT, 0.75, "T1543.003", "changed a service on {targets}"),
    "wmi method": Sign(MOVEMENT, 0.75, "T1047", "ran a method through WMI on {targets}"),
    "wmi object": Sign(MOVEMENT, 0.7, "T1546.003", "stored an object in WMI on {targets}"),
    "dcom": Sign(MOVEMENT, 0.7, "T1021.003", "drove a program through DCOM on {targets}"),
    "cleared log": _define_attack(MOVEMENT, 0.7, "T1070.001", "cleared an event log on {targets}", None),
    "winrm": Sign(MOVEMENT, 0.6, "T1021.006", "sent commands through WinRM to {targets}"),
    "started program": Sign(MOVEMENT, 0.4, "T1569.002", "started an existing service or task on {targets}"),
    "file copy": Sign(MOVEMENT, 0.4, "T1021.002", "wrote {items} to an admin share of {targets}", "file"),
    "registry change": Sign(MOVEMENT, 0.4, "T1112", "changed the registry of {targets}"),
    "admin share": _define_sweep(MOVEMENT, 0.75, "T1021.002", "connected to an admin share of {targets}", 5),
    "service manager": _define_sweep(MOVEMENT, 0.6, "T1007", "opened the service manager of {targets}", 5),
    "smb session": _define_sweep(MOVEMENT, 0.72, "T1021.002", "had SMB sessions with {targets}"),
    "rdp session": _define_sweep(MOVEMENT, 0.72, "T1021.001", "had remote desktop sessions with {targets}"),
    "winrm session": _define_sweep(MOVEMENT, 0.72, "T1021.006", "had WinRM sessions with {targets}"),
    "rpc session": _define_sweep(MOVEMENT, 0.65, "T1021.003", "had RPC sessions with {targets}"),
    "replication": Sign(THEFT, 0.93, "T1003.006", "asked {targets} to replicate the directory (DCSync)"),
    "zerologon": Sign(
        THEFT,
        0.93,
        "T1210",
        "tried Netlogon's authentication again and again on {targets} (Zerologon)",
        fewest=10,
        minutes=1,
        is_also_honest=False,
    ),
    "secrets": Sign(THEFT, 0.8, "T1003.002", "saved a registry hive or read a stored secret on {targets}"),
    "rc4 ticket": _define_attack(THEFT, 0.8, "T1558.003", "got RC4 tickets for {items} from {targets}", "service", 4),
    "service ticket": Sign(
        THEFT, 0.65, "T1558.003", "got tickets for {items} from {targets}", "service", fewest=15, minutes=1
    ),
    "no preauth": _define_attack(THEFT, 0.75, "T1558.004", "got password hashes of {items} from {targets}", "account"),
    "wrong password": Sign(
        THEFT,
        0.75,
        "T1110.003",
        "tried wrong passwords for {items} on {targets}",
        "account",
        5,
        is_also_honest=False,
    ),
    "unknown account": _define_attack(THEFT, 0.65, "T1087.002", "tried {items} unknown to {targets}", "account", 10),
    "account list": Sign(THEFT, 0.55, "T1087.002", "listed the accounts of {targets}"),
    "session list": Sign(THEFT, 0.55, "T1033", "listed who is logged on to {targets}"),
    "share list": _define_sweep(THEFT, 0.6, "T1135", "listed the shares of {targets}"),
    "group list": _define_sweep(THEFT, 0.6, "T1069.001", "listed the members of local groups on {targets}", 5),
    "rc4 logon": Sign(THEFT, 0.4, "T1550.002", "logged on {items} with an RC4 key at {targets}", "account"),
    "renamed": _define_attack(ENCRYPTION, 0.95, "T1486", "gave {items} on {targets} an unknown ending", "file", 20),
    "replaced": _define_attack(
        ENCRYPTION, 0.95, "T1486", "replaced {items} on {targets} under an unknown ending", "file", 20
    ),
    "overwritten": _define_attack(
        ENCRYPTION, 0.75, "T1486", "read and then overwrote {items} on {targets}", "file", 40
    ),
    "note": _define_attack(
        ENCRYPTION, 0.6, "T1486", "left {items} of one name in the folders of {targets}", "note", 10
    ),
}
# Running a program on a host involves these, so they are not worth a mention beside it.
IMPLIED = ["smb session", "rpc session", "admin share", "service manager", "started program"]
# These are no signs themselves. They show what a host is, or put a sign in proportion.
LOGGED_ON, IS_CONTROLLER, IS_REPLICA = "logged on", "is a controller", "is a replica"


def get_property(name: str) -> pl.Expr:
    """Look up a field of each row's sign."""
    return pl.col("sign").replace_strict({key: getattr(sign, name) for key, sign in SIGNS.items()})

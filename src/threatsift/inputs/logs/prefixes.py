"""What syslog, Docker and Kubernetes put before each line of a log, and how it is taken off."""

import polars as pl

_ISO_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+][\d:]+)"
# Cisco adds the year, and OpenWrt the weekday too.
_BSD_TIME = r"[A-Z][a-z]{2} +\d\d?(?: \d{4})? \d\d:\d\d:\d\d(?:\.\d+)?(?: \d{4})?"
_WEEKDAY = r"(?:[A-Z][a-z]{2} )?"
_HOST, _TAG = r"[\w.:-]+", r"[\w./()-]+(?:\[\d+\])?"
_STRUCTURED_DATA = r'(?:-|(?:\[(?:[^\]"]|"(?:[^"\\]|\\.)*")*\])+)'
_RFC_5424 = rf"(?:\d+ )?<\d+>1(?: \S+){{5}} {_STRUCTURED_DATA} ?"
_RFC_3164_TIME = rf"(?:<\d+>)?{_WEEKDAY}(?:{_BSD_TIME}|{_ISO_TIME})"
_FACILITY = r"(?:[a-z]+\d?\.[a-z]+ )?"
# Kiwi's files and OPNsense's downloads have a time, a level, and the host or the program, between tabs.
_BARE_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d"
_LEVEL = r"(?:\w+\.)?(?:Debug|Info|Informational|Notice|Warning|Error|Critical|Alert|Emerg\w*)"
_BETWEEN_TABS = rf"{_BARE_TIME}(?:[-+][\d:]+)?\t{_LEVEL}\t{_HOST}\t"
_TAGGED = rf"{_RFC_5424}|{_RFC_3164_TIME} (?:{_HOST} {_FACILITY})?{_TAG}: ?|{_BETWEEN_TABS}"
# Appliances leave out the program, the host or both, and FortiGate all but the priority. `dmesg -T` has a time.
_UNTAGGED = rf"{_RFC_3164_TIME}:? (?:{_HOST} (?:: )?)?|<\d+>:? ?|\[{_WEEKDAY}{_BSD_TIME}\] "
# Compose names the service, and `kubectl --prefix` the pod. Then come the runtime's time and stream.
_SERVICE = r"[\w.-]+ +\| |\[pod/\S+\] "
_RUNTIME = rf"{_ISO_TIME} std(?:out|err) [FP] |\d{{4}}-\d\d-\d\dT[\d:]{{8}}\.\d{{9}}Z "
# A program that logs to its standard error there may still put its name first.
_CONTAINER = rf"(?:{_SERVICE})?(?:(?:{_RUNTIME})(?:[\w-]+\[\d+\]: |dnsmasq: )?)?"
_PREFIX = rf"^{_CONTAINER}(?:{_TAGGED}|{_UNTAGGED})?(?:@cee: ?)?[ ]*"
_REPEATED = r"^message repeated (\d+) times: \[ ?(.*)\]$"
_MOST_REPEATS = 100


def restrict_to_ascii(pattern: str) -> str:
    """Spell `\\d` and `\\w` as their ASCII classes, which compile and match much faster than Unicode's."""
    parts = pattern.split(r"\\")
    return r"\\".join(part.replace(r"\d", "[0-9]").replace(r"\w", "[0-9A-Za-z_]") for part in parts)


def strip_prefixes(lines: pl.Series) -> pl.Series:
    """Return each line's message."""
    return lines.str.replace(restrict_to_ascii(_PREFIX), "")


def have_prefix(lines: pl.Series) -> pl.Series:
    """Tell which lines begin with a prefix that cannot be the first cells of a table's row."""
    return lines.str.contains(restrict_to_ascii(rf"^(?:{_TAGGED}|{_RUNTIME}|(?:{_SERVICE})(?:{_RUNTIME}|\{{))"))


def read_prefix_time(line: pl.Expr) -> pl.Expr:
    """Read the time in a line's prefix. A container's is preferred, since it has a year and a zone."""
    pattern = rf"^(?:{_SERVICE})?(?:(?:\d+ )?<\d+>(?:1 )?|\[)?{_WEEKDAY}({_ISO_TIME}|{_BSD_TIME}|{_BARE_TIME})"
    return line.str.extract(restrict_to_ascii(pattern))


def read_prefix_host(line: pl.Expr) -> pl.Expr:
    """Read the name of the machine in a line's syslog prefix."""
    pattern = rf"^{_CONTAINER}(?:(?:\d+ )?<\d+>1 \S+|{_RFC_3164_TIME}) ([\w.:-]*\w) "
    return line.str.extract(restrict_to_ascii(pattern))


def expand_repeats(lines: pl.DataFrame) -> pl.DataFrame:
    """Replace rsyslog's "message repeated 5 times" by that many copies of the `message`."""
    if not lines["message"].str.starts_with("message repeated ").any():
        return lines
    message = pl.col("message")
    count = message.str.extract(_REPEATED, 1).cast(pl.UInt32, strict=False).fill_null(1).clip(1, _MOST_REPEATS)
    return lines.with_columns(pl.coalesce(message.str.extract(_REPEATED, 2), message).repeat_by(count)).explode(
        "message"
    )

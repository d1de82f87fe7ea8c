"""Everything that the user chose, as one frozen object. Its fields are named after the options."""

import ipaddress
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from threatsift.errors import UsageError
from threatsift.records.thresholds import parse_threshold

DateOrder = Literal["dmy", "mdy"]
DIALECTS = ("cic-2017", "cic-2019", "cic-corrected", "cic-python", "cic-python-us")
MAX_SAMPLING = 1 << 24
MAX_KEEP_DAYS = 3660


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of a scan, a watch or a hunt. They are checked and brought into one spelling when it is made."""

    # What runs. With neither, each input gets its default models.
    detectors: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    # Lists of indicators. Their paths are made absolute, for workers.
    intel: tuple[str, ...] = ()

    # What an input's content leaves open.
    dialect: str | None = None
    # Files that describe the user's own logs. Their paths are made absolute, for workers.
    log_format: tuple[str, ...] = ()
    date_order: DateOrder | None = None
    # The zone of times that name none, such as Europe/Berlin. Without it they are UTC.
    timezone: str | None = None
    # One packet in this many was kept, in captures and in flows that state no rate of their own.
    sampling: int | None = None
    # Whether captures hold NetFlow, IPFIX or sFlow whose flows are meant, and the networks that may send it.
    # None leaves it to each capture: one of nothing but flow export is read as its flows.
    exports: bool | None = False
    exporter: tuple[str, ...] = ()
    together: bool = False
    # The exporters that lie behind others, and the rates at which traffic to a network is a flood.
    inner_exporter: tuple[str, ...] = ()
    flood_threshold: tuple[str, ...] = ()
    # Our own networks, in CIDR notation. Private addresses, and those that a log calls local, are ours too.
    inside: tuple[str, ...] = ()
    # Our own domains. Their look-alikes alert, and they themselves do not.
    own_domain: tuple[str, ...] = ()
    # Our own people, each as `Name` or `Name <private address>`. Mail under such a name from elsewhere alerts.
    own_person: tuple[str, ...] = ()
    # The commits of a repository, as `git log` spells them.
    range: str | None = None
    # The branch of that repository, or the folder or tarball, in which each fix is looked for.
    against: str | None = None

    # Whether lists of URLs are fetched, and whether from addresses that are not public.
    fetch: bool = False
    allow_private: bool = False
    # The proxy through which they are fetched. It may hold a password.
    proxy: str | None = field(default=None, repr=False)

    # What is reported. `allow` is the path of an allow-list.
    include_all: bool = False
    cases: bool = False
    # Whether a scan without alerts gives its three highest scores below a threshold.
    near_misses: bool = False
    allow: str | None = None

    # The folder that remembers traffic and alerts, and for how many days. None keeps the number that it has.
    state: str | None = None
    keep_days: int | None = None

    # Where the work is done.
    jobs: int = 1
    cluster: str | None = None

    def __post_init__(self) -> None:
        if self.against is not None:
            object.__setattr__(self, "against", os.fspath(self.against))
        if self.dialect not in (None, *DIALECTS):
            raise UsageError(f"there is no dialect {self.dialect!r}; choose from {', '.join(DIALECTS)}")
        if self.sampling is not None and self.sampling not in range(1, MAX_SAMPLING + 1):
            raise UsageError(f"--sampling takes a whole number from 1 to {MAX_SAMPLING:,}, such as 1000 for 1:1000")
        if self.state is not None:
            object.__setattr__(self, "state", os.fspath(self.state))
            if not self.state:
                raise UsageError("--state needs the name of a folder")
        if self.keep_days is not None and self.keep_days not in range(1, MAX_KEEP_DAYS + 1):
            raise UsageError(f"--keep-days takes a whole number from 1 to {MAX_KEEP_DAYS:,}")
        if self.proxy is not None and not _is_proxy(self.proxy):
            raise UsageError("--proxy takes a URL such as http://proxy.example:3128 or socks5://127.0.0.1:9050")
        for option in ("inside", "exporter", "inner_exporter"):
            self._set_distinct(option, (_read_network(part, option) for part in self._split_values(option)))
        self._set_distinct("own_domain", map(_read_own_domain, self._split_values("own_domain")))
        self._set_distinct("own_person", map(_check_person, self._list_values("own_person")))
        self._set_distinct("intel", map(_read_list_path, self._list_values("intel")))
        self._set_distinct("log_format", (str(Path(path).absolute()) for path in self._list_values("log_format")))
        # Each threshold is read here only to refuse a wrong one early.
        thresholds = filter(parse_threshold, self._list_values("flood_threshold"))
        object.__setattr__(self, "flood_threshold", tuple(thresholds))
        try:
            if self.timezone is not None:
                ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UsageError(f"there is no time zone {self.timezone!r}; give a name such as Europe/Berlin") from None

    def _list_values(self, option: str) -> Iterable[Any]:
        """Return the values of a repeatable option, which a caller may also give as one value or as None."""
        value = getattr(self, option)
        return [value] if isinstance(value, str | os.PathLike) else value or ()

    def _split_values(self, option: str) -> list[str]:
        """Return the values of an option that also takes several between commas."""
        return [part for value in self._list_values(option) for part in str(value).split(",")]

    def _set_distinct(self, option: str, values: Iterable[str]) -> None:
        object.__setattr__(self, option, tuple(dict.fromkeys(values)))


def _is_proxy(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https", "socks5", "socks5h") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _read_own_domain(text: str) -> str:
    from threatsift.names.domains import read_domain

    if name := read_domain(text):
        return name
    raise UsageError(f"--own-domain takes a domain that you have registered, such as example.com, not {text!r}")


def _check_person(text: str) -> str:
    name = text.partition("<")[0]
    if "@" in name or not any(map(str.isalpha, name)):
        raise UsageError(
            f"--own-person takes a name such as 'Dana Reyes' or 'Dana Reyes <dana@home.example>', not {text!r}"
        )
    return text.strip()


def _read_list_path(path: str | os.PathLike[str]) -> str:
    if "://" in os.fspath(path):
        raise UsageError("--intel takes a file, and downloads nothing; save the list first")
    return str(Path(path).absolute())


def _read_network(text: str, option: str) -> str:
    try:
        return str(ipaddress.ip_network(text.strip(), strict=False))
    except ValueError:
        raise UsageError(
            f"--{option.replace('_', '-')} takes networks such as 192.0.2.0/24 or 2001:db8::/32, not {text!r}"
        ) from None

"""The rates at which an operator calls the traffic to a network a flood, as `--flood-threshold` spells them."""

import ipaddress
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from threatsift.errors import UsageError

_RATE = re.compile(r"(\d+(?:\.\d+)?)\s*([kmgt]?)\s*(pps|packets/s|bps|bits?/s)", re.IGNORECASE)
_FACTORS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
# Weaker traffic is set aside before any threshold sees it.
_LEAST = {"packets_per_s": 10, "bits_per_s": 10**6}
_EXAMPLE = "such as 192.0.2.0/24=20kpps,1Gbps"


class Threshold(NamedTuple):
    """A network's threshold. A rate that was not given is infinite."""

    network: ipaddress.IPv4Network | ipaddress.IPv6Network
    packets_per_s: float = math.inf
    bits_per_s: float = math.inf


def parse_rates(text: str) -> dict[str, float]:
    """Read `packets_per_s`, `bits_per_s` or both from a text such as "20kpps,1Gbps". An unclear text has neither."""
    given = _RATE.findall(text)
    rates = {
        "packets_per_s" if unit[0] in "pP" else "bits_per_s": float(number) * _FACTORS[prefix.lower()]
        for number, prefix, unit in given
    }
    is_unclear = len(rates) < len(given) or _RATE.sub("", text).strip(" ,;=") or "Bps" in text  # those are bytes
    return {} if is_unclear else rates


def parse_thresholds(texts: Iterable[str]) -> tuple[Threshold, ...]:
    """Read one threshold for each network. Its two rates may be given apart, and of two alike the lower holds."""
    found: dict[object, Threshold] = {}
    for new in map(parse_threshold, texts):
        old = found.get(new.network, new)
        lower = min(old.packets_per_s, new.packets_per_s), min(old.bits_per_s, new.bits_per_s)
        found[new.network] = Threshold(new.network, *lower)
    return tuple(found.values())


def parse_threshold(text: str) -> Threshold:
    """Read a network and one or two rates, or raise a `UsageError` that shows how to write them."""
    written, rest = re.split(r"[=\s]|$", text.strip(), maxsplit=1)
    try:
        network = ipaddress.ip_network(written, strict=False)
    except ValueError:
        raise UsageError(f"--flood-threshold takes a network and its rates, {_EXAMPLE}, not {text!r}") from None
    rates = parse_rates(rest)
    if not rates:
        raise UsageError(f"--flood-threshold takes a rate in pps, in bps or in each, {_EXAMPLE}, not {text!r}")
    if any(rate < _LEAST[name] for name, rate in rates.items()):
        raise UsageError(f"--flood-threshold takes rates of at least 10pps and 1Mbps, not {text!r}")
    return Threshold(network, **rates)

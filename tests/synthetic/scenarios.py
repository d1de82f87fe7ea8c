"""Floods, and heavy traffic that is no flood. Every scenario is seeded and centres on `HOST`."""

import numpy as np
import polars as pl

from tests.synthetic.captures import ACK, FIN, ICMP, PSH, SYN, TCP, UDP, ip, mixed, packets

HOST = "192.0.2.10"
_OUTSIDE = ip("198.18.0.0")  # a /15 that is reserved for benchmarks


def _draws(seed, rate, seconds, start, sources=1 << 17):
    random = np.random.default_rng(seed)
    count = int(rate * seconds)
    times = np.sort(random.uniform(start, start + seconds, count))
    return random, times, _OUTSIDE + random.integers(0, sources, count), random.integers(32768, 61000, count)


def flood(rate=3000, seconds=3, start=0.3, sources=1 << 17, hosts=1, seed=1, **fields):
    """A SYN flood, unless `fields` say otherwise. With `hosts`, it is spread from the start of HOST's /24."""
    random, times, src, sport = _draws(seed, rate, seconds, start, sources)
    dst = (
        ip(HOST)
        if hosts == 1
        else ip("192.0.2.0") // max(hosts, 256) * max(hosts, 256) + random.integers(0, hosts, len(src))
    )
    fields = {"src": src, "dst": dst, "sport": sport, "dport": 443, "flags": SYN} | fields
    if fields["dport"] is None:
        fields["dport"] = random.integers(1024, 65536, len(src))
    return packets(times, **fields)


def amplification(port, size=1400, **options):
    return flood(**{"sources": 2000, "protocol": UDP, "sport": port, "dport": None, "size": size} | options)


def ping_flood(**options):
    return flood(protocol=ICMP, flags=8, size=84, **options)


def connections(times, client, server, sport, dport=443, rtt=0.08, sent=500, received=1400):
    """Whole TCP connections: handshake, one request, one reply, close."""

    def asks(delay, flags, size=40):
        return packets(times + delay * rtt, client, server, sport, dport, TCP, flags, size)

    def answers(delay, flags, size=40):
        return packets(times + delay * rtt, server, client, dport, sport, TCP, flags, size)

    return mixed(
        asks(0, SYN, 60), answers(0.01, SYN | ACK, 60), asks(1, ACK), asks(1.01, PSH | ACK, 40 + sent),
        answers(1.1, PSH | ACK, 40 + received), asks(2.1, FIN | ACK), answers(2.11, FIN | ACK), asks(3.1, ACK),
    )  # fmt: skip


def web_server(rate=4000, seconds=5, start=0.0):
    random, times, clients, ports = _draws(2, rate, seconds, start)
    count = len(times)
    rtt, sent = random.uniform(0.01, 0.3, count), random.integers(200, 900, count)
    gave_up = flood(rate * 0.03, seconds, start, seed=3)
    return mixed(connections(times, clients, HOST, ports, rtt=rtt, sent=sent), gave_up)


def resolver(rate=4000, seconds=5, start=0.0):
    """It answers its clients, and asks name servers for half of the names."""
    random, times, clients, ports = _draws(4, rate, seconds, start)
    asked, answered = (
        random.integers(56, 110, len(times)),
        np.minimum(random.lognormal(5.3, 0.6, len(times)) + 60, 1260),
    )
    _, up_times, servers, up_ports = _draws(5, rate / 2, seconds, start, 3000)
    half = len(up_times)
    return mixed(
        packets(times, clients, HOST, ports, 53, UDP, size=asked),
        packets(times + 0.001, HOST, clients, 53, ports, UDP, size=answered),
        packets(up_times, HOST, servers, up_ports, 53, UDP, size=asked[:half]),
        packets(
            up_times + random.uniform(0.005, 0.3, half),
            servers,
            HOST,
            53,
            up_ports,
            UDP,
            size=answered[:half],
        ),
    )


def speed_test(protocol=TCP, port=8080, upload=False, rate=40_000, seconds=3, start=0.0):
    """Four connections at about 480 Mbit/s, already running when the capture starts."""
    times = np.arange(start, start + seconds, 1 / rate)
    ports = 50000 + np.arange(len(times)) // 2 % 4
    ends = [(_OUTSIDE, port), (ip(HOST), ports)]
    (sender, sender_port), (receiver, receiver_port) = reversed(ends) if upload else ends
    data = packets(times, sender, receiver, sender_port, receiver_port, protocol, ACK, 1500)
    acks = packets(times + 0.0001, receiver, sender, receiver_port, sender_port, protocol, ACK, 52).gather_every(2)
    return mixed(data, acks)


def video_call(people=6, seconds=5, start=0.0):
    random = np.random.default_rng(6)
    parts = []
    for person in range(people):
        for rate, sizes, port in ((400, (700, 1250), 50000), (50, (120, 220), 50002)):
            times = np.arange(start, start + seconds, 1 / rate)
            size = random.integers(*sizes, len(times))
            parts.append(packets(times, _OUTSIDE + person, HOST, port + 9 * person, port, UDP, size=size))
            parts.append(packets(times + 0.001, HOST, _OUTSIDE + person, port, port + 9 * person, UDP, size=size))
    return mixed(*parts)


def office(seconds=60, start=0.0, rate=3):
    """A few hosts that look names up and browse, and some visitors of HOST."""
    random, times, servers, ports = _draws(7, rate, seconds, start, 40)
    count = len(times)
    clients = ip("192.0.2.100") + random.integers(0, 8, count)
    _, visits, visitors, visitor_ports = _draws(8, rate, seconds, start)
    sent, received = random.integers(200, 1200, count), random.integers(200, 1460, count)
    return mixed(
        packets(times, clients, "192.0.2.1", ports, 53, UDP, size=70),
        packets(times + 0.01, "192.0.2.1", clients, 53, ports, UDP, size=120),
        connections(times + 0.02, clients, servers, ports, sent=sent, received=received),
        connections(visits, visitors, HOST, visitor_ports, sent=sent, received=received),
    )


def inbound(table):
    return table.filter(pl.col("dst") // 256 == ip(HOST) // 256)


def excerpt(table, start, end):
    """Real captures begin and end in the middle of everything."""
    return table.filter(pl.col("time").is_between(start, end))

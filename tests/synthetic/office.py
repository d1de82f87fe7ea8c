"""A seeded day in an office as Zeek logs, with attacks planted in it.

Every outside address is from a documentation or benchmarking range, and every rare name is invented.
"""

import numpy as np
import polars as pl

from tests.synthetic.office_logs import write_logs
from tests.synthetic.office_windows import add_administration, add_ransomware

MIDNIGHT = 1_772_582_400  # Wednesday 4 March 2026, in UTC, which is the office's time
RESOLVER, GATEWAY, FILES, MONITOR, BACKUP, MAIL, BASTION, WEB = (f"10.0.0.{last}" for last in range(10, 18))
BROWSER = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/145.0.0.0"
LETTERS, HEX, BASE32 = "abcdefghijklmnopqrstuvwxyz", "0123456789abcdef", "abcdefghijklmnopqrstuvwxyz234567"
NO_SUCH_NAME = {"rcode_name": "NXDOMAIN"}
UNANSWERED = {"conn_state": "S0", "service": "", "sent": 0, "received": 0, "duration": 0}

_WORDS = """amber anchor atlas bay birch bright cedar city clear coast copper craft daily delta east field forge garden
harbor hill home iron lake leaf maple market meadow metro north oak park pine prime quartz ridge river silver stone
summit trade trail union urban valley vista west""".split()  # noqa: SIM905
_POPULAR = """www.google.com outlook.office.com www.bing.com www.linkedin.com www.youtube.com github.com www.amazon.com
en.wikipedia.org www.bbc.com www.reddit.com stackoverflow.com www.salesforce.com www.nytimes.com""".split()  # noqa: SIM905
_EMBEDDED = """fonts.gstatic.com www.googletagmanager.com www.google-analytics.com cdn.jsdelivr.net cdnjs.cloudflare.com
securepubads.g.doubleclick.net connect.facebook.net ajax.googleapis.com i.ytimg.com""".split()  # noqa: SIM905
_CERTIFICATES = {"port": 80, "user_agent": "Microsoft-CryptoAPI/10.0"}
# Name, share of hosts, seconds between connections, jitter, and what else sets it apart.
_VENDORS = (
    ("settings-win.data.microsoft.com", 0.9, 3600, 0.2, {}),
    ("v10.events.data.microsoft.com", 0.9, 1800, 0.5, {"sent": 6000}),
    ("ctldl.windowsupdate.com", 0.9, 7200, 0.1, {**_CERTIFICATES, "uri": "/a.cab"}),
    ("ocsp.digicert.com", 0.9, 7200, 0.9, {**_CERTIFICATES, "uri": "/MFEwTzBN"}),
    ("www.msftconnecttest.com", 0.3, 1800, 0, {"port": 80, "user_agent": "Microsoft NCSI", "uri": "/connecttest.txt"}),
    ("update.googleapis.com", 0.7, 18_000, 0.05, {}),
    ("dci.sophosupd.com", 0.95, 1800, 0.02, {}),
    ("gateway.icloud.com", 0.1, 900, 0.3, {}),
    ("client.wns.windows.com", 0.9, 3600, 0.01, {"duration": 3500}),
    ("wss-primary.slack.com", 0.4, 1800, 0.05, {"duration": 1700, "received": 60_000}),
    ("mtalk.google.com", 0.3, 1680, 0, {"port": 5228, "duration": 1670}),
    ("time.windows.com", 0.3, 2048, 0, {"port": 123, "sent": 48, "received": 48, "duration": 0.02}),
)  # fmt: skip


class _Office:
    """Collects connections and lookups. Columns that a call leaves out get their defaults when the logs are written."""

    def __init__(self, hosts, hours, seed, day=None):
        self.random, self.hours = np.random.default_rng(seed if day is None else [seed, day]), hours
        self.seed, self.day = seed, day
        self.start = MIDNIGHT + max(0, 12 - hours / 2) * 3600
        self.end = self.start + hours * 3600
        self.hosts = np.array([f"10.{1 + n // 50_000}.{n // 200 % 250}.{20 + n % 200}" for n in range(hosts)])
        self.arrives = MIDNIGHT + self.random.normal(8.5, 0.7, hosts) * 3600
        self.leaves = self.arrives + self.random.normal(8.7, 0.6, hosts) * 3600
        self.stays_on = self.lasting("stays on").random(hosts) < 0.25
        self.connections, self.lookups = [], []

    def lasting(self, what):
        """A source of chance for what is the same on each day of a week, such as who runs which program."""
        return self.random if self.day is None else np.random.default_rng([self.seed, *what.encode()])

    def connect(self, ts, client, **columns):
        self.connections.append(pl.DataFrame({"ts": ts, "client": client, **columns}))

    def look_up(self, ts, client, query, **columns):
        self.lookups.append(pl.DataFrame({"ts": ts, "client": client, "query": query, **columns}))

    def some(self, share, what=""):
        return self.lasting(f"some {what}").choice(
            len(self.hosts), max(1, round(share * len(self.hosts))), replace=False
        )

    def at_work(self, mean):
        """Times and hosts of something that people do, about `mean` times each in a day."""
        rates = mean * self.random.lognormal(-0.18, 0.6, len(self.hosts))
        who = np.repeat(np.arange(len(self.hosts)), self.random.poisson(rates))
        return self.random.uniform(self.arrives[who], self.leaves[who]), self.hosts[who]

    def repeating(self, who, period, jitter, always=False):
        """Times and hosts of a program that sleeps between connections, while its host is on."""
        sleeps = period * self.random.uniform(1 - jitter, 1 + jitter, (len(who), int(100_000 / period) + 2))
        ts = MIDNIGHT - self.random.uniform(0, period, (len(who), 1)) + sleeps.cumsum(1)
        ts, who = ts.ravel(), np.repeat(who, ts.shape[1])
        is_on = always | self.stays_on[who] | ((ts > self.arrives[who]) & (ts < self.leaves[who]))
        return ts[is_on], self.hosts[who[is_on]]

    def anytime(self, count):
        return self.random.uniform(self.start, self.end, count)

    def near(self, size, count, spread=0.03):
        return (size * self.random.lognormal(0, spread, count)).round()

    def text(self, count, length, alphabet=LETTERS):
        letters = self.random.choice(np.frombuffer(alphabet.encode(), np.uint8), (count, length))
        return pl.Series(letters.view(f"S{length}").ravel().astype(str), dtype=pl.String)

    def sites(self, count, what=None):
        random = self.lasting(what) if what else self.random
        words = [pl.Series(random.choice(_WORDS, count)) for _ in range(3)]
        return words[0] + words[1] + words[2] + ".example"


def _browsing(office):
    random = office.random
    ts, client = office.at_work(53)
    sites = pl.concat([pl.Series(_POPULAR), "www." + office.sites(40_000, "web")])
    weights = 1 / np.arange(2, len(sites) + 2) ** 1.15
    rank = random.choice(len(sites), len(ts), p=weights / weights.sum())
    # A page opens more connections to its own site, and some to the servers that many sites embed.
    page = np.repeat(np.arange(len(ts)), random.geometric(0.2, len(ts)))
    is_first, count = np.diff(page, prepend=-1) > 0, len(page)
    is_own, rank = is_first | (random.random(count) < 0.35), rank[page]
    name = sites.gather(rank).zip_with(pl.Series(is_own), pl.Series(random.choice(_EMBEDDED, count)))
    office.connect(
        ts[page] + ~is_first * random.exponential(1.5, count),
        client[page],
        name=name,
        cdn=~is_own | (rank % 5 < 2),
        port=np.where(is_own & (rank > len(_POPULAR)) & (rank % 13 == 0), 80, 443),
        sent=office.near(2500, count, 0.8),
        received=office.near(30_000, count, 1.6),
        duration=random.lognormal(2, 1.4, count),
        user_agent=BROWSER,
        uri=np.where(is_first, "/", random.choice(["/css/site.css", "/js/main.js", "/img/logo.png"], count)),
        referrer=("http://" + name + "/").zip_with(pl.Series(~is_first), pl.Series([""])),
    )
    # A browser asks for three random names as it starts, to learn whether the resolver invents answers.
    ts, client = (np.repeat(column, 3) for column in office.at_work(1.5))
    probes = office.text(len(ts), 15).str.head(pl.Series(random.integers(7, 16, len(ts))))
    office.look_up(ts, client, probes + ".corp.example", **NO_SUCH_NAME)
    ts, client = office.at_work(0.5)
    office.look_up(ts, client, "ww." + office.sites(len(ts)), **NO_SUCH_NAME)


def _software(office):
    random = office.random
    for name, share, period, jitter, columns in _VENDORS:
        office.connect(*office.repeating(office.some(share, name), period, jitter), name=name, cdn=True, **columns)
    # Niche programs, each on a few hosts. By their timing alone they are beacons.
    for site in office.sites(2 + len(office.hosts) // 50, "programs"):
        fixed = office.lasting(site)
        who = fixed.choice(len(office.hosts), fixed.integers(1, 5), replace=False)
        ts, client = office.repeating(who, fixed.choice([120, 300, 600, 900, 3600]), fixed.choice([0, 0.02, 0.2]))
        office.connect(
            ts,
            client,
            name=f"{fixed.choice(['api', 'update', 'license', 'sync'])}.{site}",
            cdn=fixed.random() < 0.4,
            port=80 if fixed.random() < 0.15 else 443,
            sent=office.near(fixed.integers(600, 2500), len(ts)),
            received=office.near(fixed.integers(3000, 7000), len(ts)),
            user_agent=f"{site.removesuffix('.example').title()}/2.4",
            uri="/v2/status",
        )
    # The antivirus asks for the reputation of files by DNS, and the mail server for that of senders.
    ts, client = office.at_work(14)
    office.look_up(ts, client, office.text(len(ts), 32, HEX) + ".s.sophosxl.net", qtype_name="TXT", answers="TXT 3 w h")
    ts = office.anytime(round(len(office.hosts) * office.hours / 4) + 1)
    senders = [f"{last}.{third}.18.198.zen.spamhaus.org" for last, third in random.integers(1, 255, (len(ts), 2))]
    office.look_up(ts, MAIL, senders, **NO_SUCH_NAME)


def _inside(office):
    random, everyone = office.random, np.arange(len(office.hosts))
    office.connect(*office.repeating(everyone, 4096, 0), server=GATEWAY, port=123, sent=48, received=48, duration=0.001)
    office.connect(*office.repeating(everyone, 14_400, 0), server=GATEWAY, port=67, sent=300, received=300)
    office.connect(*office.at_work(8), server=RESOLVER, port=88)
    ts, client = office.at_work(8)
    office.connect(ts, client, server=FILES, port=445, received=office.near(200_000, len(ts), 2), duration=40)
    ts, polled = office.repeating(office.some(0.04), 300, 0, always=True)
    office.connect(ts, MONITOR, server=polled, port=161, sent=90, received=140, duration=0.004)
    ts, client = office.repeating(office.some(0.2), 86_400, 0)
    office.connect(ts, client, server=BACKUP, port=445, sent=office.near(4e8, len(ts), 1), duration=900)
    office.connect([MIDNIGHT + 7200.0], BACKUP, name="s3.amazonaws.com", sent=30e9, received=4e7, duration=9000)
    # Administrators log in, and now and then mistype a password first.
    ts, client = office.repeating(office.some(0.02), 5400, 0.9)
    office.connect(ts, client, server=BASTION, port=22, auth_success=True, received=90_000, duration=600)
    slip = random.random(len(ts)) < 0.15
    office.connect(ts[slip] - 15, client[slip], server=BASTION, port=22, auth_success=False, duration=9)


def _background_scans(office):
    random, count = office.random, round(office.hours * (20 + len(office.hosts) / 4))
    scanners = [f"198.19.{third}.{last}" for third, last in random.integers((240, 1), 255, (count // 8 + 1, 2))]
    office.connect(
        office.anytime(count),
        random.choice(scanners, count),
        server=random.choice([MAIL, BASTION, WEB], count),
        port=random.choice([21, 23, 445, 1433, 3306, 3389, 5900, 6379, 8080, 8443], count),
        **UNANSWERED,
    )


def _plant(office, spreading):
    random, truth = office.random, []
    victims = random.choice(len(office.hosts), 8, replace=False)
    if spreading:
        victims[7] = victims[0]
    hosts, noon = office.hosts[victims].tolist(), MIDNIGHT + 43_200

    def note(kind, hosts, **facts):
        truth.append({"kind": kind, "hosts": hosts, **facts})

    request = {"port": 80, "method": "POST", "uri": "/gate.php", "user_agent": "Mozilla/4.0 (compatible; MSIE 7.0)"}
    for who, period, jitter, peer, columns in (
        (victims[:1], 120, 0.3, {"name": "cdn-metrics-sync.example"}, {"pool": "203.0.113."}),
        (victims[1:2], 60, 0.1, {"server": "198.51.100.77"}, request),
        (victims[2:5], 300, 0.2, {"name": "static.webfont-assets.example"}, {"cdn": True}),
    ):
        ts, client = office.repeating(who, period, jitter)
        sizes = {"sent": office.near(900, len(ts)), "received": office.near(300 if "server" in peer else 3200, len(ts))}
        office.connect(ts, client, **peer, **columns, **sizes)
        note("beacon", office.hosts[who].tolist(), **peer, period_s=period)

    ts = noon + random.exponential(0.6, round(125 * office.hours) + 60).cumsum()
    queries = office.text(len(ts), 56, BASE32) + "." + office.text(len(ts), 40, BASE32) + ".t.relay-ns.example"
    office.look_up(ts, hosts[5], queries, qtype_name="TXT", answers="TXT 24 " + office.text(len(ts), 24, BASE32))
    note("dns-tunnel", [hosts[5]], name="relay-ns.example")

    ts = (noon + 7200 * np.arange(-1, 3)[:, None] + 0.4 * np.arange(60)).ravel()
    office.look_up(ts, hosts[6], office.text(len(ts), 16) + ".example", **NO_SUCH_NAME)
    note("generated-names", [hosts[6]])

    targets = [f"10.1.{third}.{last}" for third in range(1 + len(office.hosts) // 500) for last in range(1, 255)]
    office.connect(noon + 600 + 0.05 * np.arange(len(targets)), hosts[7], server=targets, port=445, **UNANSWERED)
    note("scan", [hosts[7]], port=445)

    ts = noon - 900 + random.uniform(2, 5, round(25 * office.hours) + 40).cumsum()
    office.connect(ts, "192.0.2.66", server=BASTION, port=22, auth_success=False, sent=1300, received=2100, duration=2)
    note("password-guessing", ["192.0.2.66"], server=BASTION, port=22)
    return truth


def write_office_day(folder, hosts=200, hours=24, seed=0, gzipped=True, spreading=False, windows=False):
    """Write the `hours` around noon, for at least 8 hosts. Returns what was planted, each with its kind and hosts.

    With `spreading`, the host that scans is one that also checks in. With `windows`, administrators work on the
    hosts, and one host brings in ransomware.
    """
    office = _Office(hosts, hours, seed)
    for ordinary in (_browsing, _software, _inside, _background_scans):
        ordinary(office)
    truth = _plant(office, spreading)
    if windows:
        add_administration(office)
        planted = {host for attack in truth for host in attack["hosts"]}
        victim = next(host for host in office.hosts.tolist() if host not in planted)
        truth += add_ransomware(office, victim, MIDNIGHT + 41_700.0)
    write_logs(folder, office, RESOLVER, ".log.gz" if gzipped else ".log")
    return truth


def write_day_of_week(folder, day, hosts=200, seed=0, implants=()):
    """Write one of several days of the same office, with the same programs. Nothing is planted but the `implants`.

    Each of those is a host's number, a name, the seconds between its check-ins, and their jitter.
    """
    office = _Office(hosts, 24, seed, day)
    for ordinary in (_browsing, _software, _inside, _background_scans):
        ordinary(office)
    for host, name, period, jitter in implants:
        # Its sleep goes on from one day to the next.
        sleeps = period * office.lasting(name).uniform(1 - jitter, 1 + jitter, int(86_400 * (day + 2) / period))
        ts = MIDNIGHT - 86_400 * day + sleeps.cumsum()
        office.connect(ts, office.hosts[host], name=name, sent=office.near(900, len(ts)), received=3200)
    office.start, office.end = office.start + 86_400 * day, office.end + 86_400 * day
    for frames in (office.connections, office.lookups):
        frames[:] = [frame.with_columns(pl.col("ts") + 86_400 * day) for frame in frames]
    write_logs(folder, office, RESOLVER, ".log")


def write_ransomware_hour(folder, hosts=13, seed=0):
    """Write one hour of a small branch office, in which nothing is planted but the ransomware attack."""
    office = _Office(hosts, 1, seed)
    office.hosts = np.array([f"10.2.0.{20 + number}" for number in range(hosts)])
    _browsing(office)
    truth = add_ransomware(office, str(office.hosts[0]), office.start + 400)
    write_logs(folder, office, RESOLVER, ".log.gz")
    return truth

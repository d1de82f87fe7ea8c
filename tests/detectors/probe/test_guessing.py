"""Password guessing in flows, in ssh.log and in HTTP requests."""

import pytest

from tests.detectors.probe.traffic import HOST, OUTSIDER, SERVER, conn, inside, probes, record, scattered, session

REFUSED, WORK = session(1250, 1700), session(9000, 90_000, 600)


def ssh(second, client, accepted=False, server=SERVER):
    return record("ssh", second, client, server, 22, auth_success=accepted, auth_attempts=1)


def http(second, client, uri, status, method="POST"):
    fields = {"method": method, "host": "shop.example", "uri": uri, "status_code": status, "request_body_len": 0}
    return record("http", second, client, SERVER, 80, **fields)


SESSIONS = [conn(4 * n, OUTSIDER, SERVER, 22, REFUSED) for n in range(30)]
FAILURES = [ssh(4 * n, OUTSIDER) for n in range(30)]
GUESSES = {
    "SSH password guessing on 10.0.9.9": [
        SESSIONS,
        FAILURES,
        SESSIONS + FAILURES,
        [ssh(3600 * n, OUTSIDER) for n in range(12)],
        [ssh(-60, OUTSIDER, accepted=True), *FAILURES, ssh(200, OUTSIDER, accepted=True)],
    ],
    "RDP password guessing on 10.0.9.9": [[conn(n, HOST, SERVER, 3389, session(1100, 1600, 0.1)) for n in range(30)]],
    "SMB password guessing on 10.0.9.9": [[conn(n, HOST, SERVER, 445, session(700, 600, 0.1)) for n in range(150)]],
    "IMAP password guessing on 10.0.9.9": [[conn(n, OUTSIDER, SERVER, 993, session(600, 5000)) for n in range(90)]],
    "SSH password spraying on 12 servers": [[ssh(n, HOST, server=inside(n)) for n in range(12)]],
    "SSH password spraying on 25 servers": [[conn(n, HOST, inside(n), 22, REFUSED) for n in range(25)]],
    "SSH password guessing on 10.0.9.9 from 40 addresses": [[ssh(n, scattered(n % 40)) for n in range(160)]],
    "Web password guessing on 10.0.9.9": [
        [http(n, OUTSIDER, "/wp-login.php", 200) for n in range(30)],
        [http(n, OUTSIDER, ("/wp-%6cogin.php", "/wp-%4Cogin%2Ephp")[n % 2], 200) for n in range(30)],
        [http(n, OUTSIDER, "/api/Login?n=1", 401) for n in range(30)],
        [http(n, OUTSIDER, "/users/sign_in", 302) for n in range(150)],
        [http(n, OUTSIDER, "/manager/html", 401, "GET") for n in range(150)],
    ],
    "Web password guessing on 10.0.9.9 from 30 addresses": [
        [http(n, scattered(n % 30), "//xmlrpc.php", 200) for n in range(150)]
    ],
}
SUCCESSES = [
    [*SESSIONS, conn(130, OUTSIDER, SERVER, 22, WORK)],
    [*FAILURES, ssh(130, OUTSIDER, accepted=True)],
    [http(n, OUTSIDER, "/wp-login.php", 200 if n < 30 else 302) for n in range(31)],
    [ssh(n, OUTSIDER, n == 7, inside(n)) for n in range(15)],
]
ORDINARY = {
    "a poller": [conn(60 * n, OUTSIDER, SERVER, 22, REFUSED) for n in range(200)],
    "banner checks": [conn(n, HOST, SERVER, 22, session(20, 40)) for n in range(100)],
    "quick commands": [conn(n, HOST, SERVER, 22, session(3000, 3500, 0.2)) for n in range(100)],
    "sessions known to be accepted": SESSIONS + [ssh(4 * n, OUTSIDER, accepted=True) for n in range(30)],
    "slips of the finger": [ssh(20 * n, HOST, n % 2 == 1) for n in range(60)],
    "a job with an old password": [ssh(300 * n, HOST) for n in range(100)],
    "file shares": [conn(n, HOST, SERVER, 445, session(700, 600) if n % 2 else WORK) for n in range(300)],
    "NTLM": [http(n, HOST, "/", 401 if n % 3 else 200, "GET") for n in range(300)],
    "a script whose session ran out": [http(n, OUTSIDER, "/admin-ajax.php", 401) for n in range(300)],
    "a busy login page": [http(n, scattered(n % 199), "/login", 401 if n % 199 < 40 else 302) for n in range(600)],
    "Jetpack": [http(n, OUTSIDER, "/xmlrpc.php?for=jetpack", 200) for n in range(40)],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("title", "records"), [(title, records) for title, ways in GUESSES.items() for records in ways]
)
def test_guessing_is_one_alert(tmp_path, title, records):
    assert [(each.verdict, each.title) for each in probes(tmp_path, records)] == [("guessing", title)]


@pytest.mark.parametrize("records", SUCCESSES)
def test_a_guess_that_succeeded_ranks_first_and_apart_from_the_crowd(tmp_path, records):
    crowd = [ssh(n, scattered(n % 6)) for n in range(120)]
    first, *others = sorted(
        probes(tmp_path, records + crowd + [ssh(n, HOST) for n in range(99)]), key=lambda each: -each.score
    )
    assert (first.subject, first.details["succeeded"]) == (OUTSIDER, True)
    assert first.victims == (first.peer or "10.1.0.8",) and not any(each.victims for each in others)
    assert [(each.details["actors"], each.details["succeeded"]) for each in others] == [(1, False), (6, False)]


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_logins_are_no_guesses(tmp_path, name):
    assert probes(tmp_path, ORDINARY[name]) == []


def test_allowing_one_address_does_not_silence_a_campaign(tmp_path):
    crowd = [ssh(n, scattered(n % 6)) for n in range(120)]
    (finding,) = probes(tmp_path, crowd)
    (allow := tmp_path / "allow").write_text(finding.subject)
    assert probes(tmp_path, crowd, allow=allow) == [finding]


@pytest.mark.parametrize(
    ("addresses", "titles"), [(30, [f"SSH password guessing on {SERVER} from 30 addresses"]), (2, [])]
)
def test_many_slow_and_steady_guessers_are_a_campaign(tmp_path, addresses, titles):
    tries = [
        conn(120 * turn + number, f"203.0.113.{number + 1}", SERVER, 22, session(1200 + turn % 40, 1700))
        for turn in range(90)
        for number in range(addresses)
    ]
    assert [each.title for each in probes(tmp_path, tries)] == titles

"""Lookups of names that pass for the user's own domains."""

import json

import threatsift

OWN = "harbourmill.example"


def scan(tmp_path, lookups, **options):
    """Each lookup is a host, a name and a response code."""
    rows = (
        {"ts": 1_770_000_000 + at, "uid": f"C{at}", "id.orig_h": host, "id.orig_p": 40_000 + at, "id.resp_p": 53,
         "id.resp_h": "192.0.2.53" if host == "10.0.0.53" else "10.0.0.53", "proto": "udp", "trans_id": at,
         "query": name, "qtype": 1, "rcode": code}
        for at, (host, name, code) in enumerate(lookups)
    )  # fmt: skip
    (tmp_path / "dns.log").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [each for each in threatsift.scan(tmp_path / "dns.log", **options) if isinstance(each, threatsift.Finding)]


def test_a_lookup_of_a_look_alike_names_the_client_and_the_domain(tmp_path):
    name = "SSO.harbourrnill.example"
    lookups = [("10.0.0.5", name, 0), ("10.0.0.53", name, 0), ("10.0.0.6", "harbormill.example", 3)]
    assert scan(tmp_path, lookups) == []
    exists, missing = sorted(scan(tmp_path, lookups, own_domain=OWN), key=lambda each: each.subject)
    assert (exists.subject, exists.peer, exists.verdict) == ("10.0.0.5", "harbourrnill.example", "look-alike")
    assert exists.details["imitates"] == OWN and exists.details["uids"] == ["C0"]
    assert missing.score < exists.score and "the name does not exist" in missing.reasons


def test_the_own_domain_and_what_systems_make_of_it_do_not_alert(tmp_path):
    existing = [OWN, f"rnail.{OWN}", "harbourmill.zendesk.com", "harbourmill-example.mail.protection.outlook.com"]
    missing = [f"{OWN}.corp.local", f"www.{OWN}.some-provider.example", f"{OWN}.multi.uribl.com", "harbourmill"]
    lookups = [("10.0.0.5", name, code) for names, code in ((existing, 0), (missing, 3)) for name in names]
    assert scan(tmp_path, lookups, own_domain=OWN) == []

"""Each format of list, in the layout in which its publisher writes it, with made-up entries."""

import gzip
import json
import random
import zipfile

import pytest

from tests.inputs.containers.test_archives import zipped
from tests.support import ROOT, scanned
from threatsift import UsageError
from threatsift.inputs.indicators import columns, loading
from threatsift.inputs.indicators.loading import IndicatorLists, read_list
from threatsift.inputs.indicators.stix import read_stix_records
from threatsift.inputs.indicators.values import UNREADABLE

BANNER = "#" * 20 + "\n# abuse.ch list, as CSV #\n# Terms Of Use: https://abuse.ch/ #\n#\n"
JA3, JA4 = "0123456789abcdef" * 2, "t13d1516h2_8daaf6152771_02713d6af862"
FEODO = (
    f'{BANNER}"first_seen_utc","dst_ip","dst_port","c2_status","last_online","malware"\n'
    '"2026-01-01 10:00:00","203.0.113.10","443","online","2026-01-02","Dridex"\n# END 1 entries\n'
)
URLHAUS = (
    f"{BANNER}# id,dateadded,url,url_status,last_online,threat,tags,urlhaus_link,reporter\n"
    '"1","2026-01-01 10:00:00","http://bad.example/a,b.sh","online","","malware_download","elf,mips",'
    '"https://urlhaus.abuse.ch/url/1/","someone"\n'
)
THREATFOX = (
    f'{BANNER}# "first_seen_utc","ioc_id","ioc_value","ioc_type","threat_type","malware_printable"\n'
    '"2026-01-01 10:00:00", "1", "203.0.113.7:56003", "ip:port", "botnet_cc", "Remcos"\n'
    '"2026-01-01 10:00:00", "2", "[2001:db8::7]:443", "ip:port", "botnet_cc", "None"\n'
    f'"2026-01-01 10:00:00", "3", "{JA3}", "md5_hash", "payload", "Remcos"\n# Number of entries: 3\n'
)
ZEEK = (
    "#fields\tindicator\tindicator_type\tmeta.source\tmeta.desc\n"
    'bad.example/x.php\tIntel::URL\tfeed\ta 5" disk\n198.51.100.0/24\tIntel::SUBNET\tfeed\t-\n'
    f"evil.exe\tIntel::FILE_NAME\tfeed\t-\n{JA3}\tIntel::JA3\tfeed\t-\n"
)


def stix(*patterns, **fields):
    objects = [
        {"type": "indicator", "id": f"indicator--{number:08}", "pattern_type": "stix", "pattern": pattern, **fields}
        for number, pattern in enumerate(patterns)
    ]
    victim = {"type": "ipv4-addr", "id": "ipv4-addr--0", "value": "192.0.2.200"}
    return json.dumps({"type": "bundle", "id": "bundle--0", "objects": [*objects, victim]})


def attribute(kind, value, to_ids=True, **fields):
    return {"type": kind, "category": "Network activity", "value": value, "to_ids": to_ids, **fields}


ATTRIBUTES = [
    attribute("ip-dst|port", "203.0.113.7|8080"),
    attribute("domain|ip", "bad.example|203.0.113.8"),
    attribute("domain", "context.example", to_ids=False),
    attribute("domain", "withdrawn.example", deleted=True),
    attribute("md5", "f" * 32),
    attribute("link", "https://vendor.example/report"),
]
EVENT = {
    "info": "Campaign",
    "Attribute": ATTRIBUTES,
    "Object": [{"Attribute": [attribute("ja3-fingerprint-md5", JA3)]}],
}
FROM_ATTRIBUTES = ["203.0.113.7:8080", "bad.example", "203.0.113.8"]
SHA256 = "5e" * 32
HASH_LISTS = {
    "hashes": (f"{SHA256.upper()} # Loader\n", {SHA256: "Loader"}),
    "hashes in a sheet": (f"md5_hash,sha256_hash,malware\n{JA3},{SHA256},Loader\n", {SHA256: "Loader"}),
    "hashes by type": (f"type,value\nfilename|sha256,a.exe|{SHA256}\nIntel::FILE_HASH,{JA3}\n", {SHA256: None}),
    "hashes in STIX": (
        json.dumps({"type": "indicator", "pattern": f"[file:hashes.'SHA-256' = '{SHA256}' AND file:size = 7]"}),
        {SHA256: None},
    ),
    "hashes in MISP": (json.dumps({"type": "sha256", "value": SHA256, "to_ids": True}), {SHA256: None}),
}
LISTS = {
    "feodo": (FEODO, {"203.0.113.10:443": "Dridex"}),
    "urlhaus": (URLHAUS, {"http://bad.example/a,b.sh": "malware_download"}),
    "threatfox": (THREATFOX, {"203.0.113.7:56003": "Remcos", "[2001:db8::7]:443": None}),
    "sslbl": (f"{BANNER}# Firstseen,DstIP,DstPort\n2026-01-01 10:00:00,203.0.113.5,447\n", ["203.0.113.5:447"]),
    "ja3": (f"{BANNER}# ja3_md5,Firstseen,Lastseen,Listingreason\n{JA3},2017,2019,Tofsee\n", {JA3: "Tofsee"}),
    "zeek": (ZEEK, {"bad.example/x.php": 'a 5" disk', "198.51.100.0/24": "feed", JA3: "feed"}),
    "spamhaus": ("; Spamhaus DROP List\n; Expires: soon\n198.51.100.0/22 ; SBL1\n", {"198.51.100.0/22": "SBL1"}),
    "spamhaus json": ('{"cidr":"198.51.100.0/22","sblid":"SBL1"}\n{"type":"metadata"}\n', {"198.51.100.0/22": "SBL1"}),
    "feodo json": (
        '[{"ip_address":"203.0.113.5","port":443,"hostname":"vps.example","last_online":""}]', ["203.0.113.5:443"]),
    "hosts": (
        "127.0.0.1 localhost\n::1 ip6-localhost\n255.255.255.255 broadcasthost\n0.0.0.0 0.0.0.0\n"
        "0.0.0.0 a.example b.example # ads\n127.0.0.1\tc.example\n",
        ["a.example", "b.example", "c.example"],
    ),
    "adblock": ("[Adblock Plus 2.0]\n! Title: x\n||a.example^\n@@||good.example^\n", ["a.example"]),
    "defanged": (
        "hXXps[://]a[.]example/X\nb(dot)example\nc [.] example\n203[.]0[.]113{.}9[:]80\n"
        "d\\.example\nhxxp[:]//e.example\n",
        ["https://a.example/X", "b.example", "c.example", "203.0.113.9:80", "d.example", "http://e.example"],
    ),
    "mixed": (
        f"IOC\n*.A.Example.\nbücher.example\n2001:DB8:0::1\n2001:db8:1::5/48\n{JA4}\n203.0.113.9/32\n"
        "192.0.2.0 - 192.0.2.5\n198.51.100.1, 198.51.100.2\nIP: 198.51.100.3\n",
        ["a.example", "xn--bcher-kva.example", "2001:db8::1", "2001:db8:1::/48", JA4, "203.0.113.9", "192.0.2.0/30",
         "192.0.2.4/31", "198.51.100.1", "198.51.100.2", "198.51.100.3"],
    ),
    "remarks": ("# ip, remark\n203.0.113.9 Emotet, seen in May\n", ["203.0.113.9"]),
    "sheet": ("Our list\n\nType;Indicator;Comment\n;;\nIP;203.0.113.9;RAT\nSHA256;ab;\n", {"203.0.113.9": "RAT"}),
    "misp csv": ("uuid,type,value,to_ids\n1,domain,a.example,1\n2,domain,b.example,0\n", ["a.example"]),
    "misp event": (json.dumps({"Event": EVENT}), dict.fromkeys([*FROM_ATTRIBUTES, JA3], "Campaign")),
    "misp pasted": (f"// From MISP\n```json\n{json.dumps(ATTRIBUTES)}\n```\n", FROM_ATTRIBUTES),
    "misp search": (json.dumps({"response": [{"Event": EVENT}]}), [*FROM_ATTRIBUTES, JA3]),
    "misp attributes": (json.dumps({"response": {"Attribute": ATTRIBUTES}}), FROM_ATTRIBUTES),
    "stix": (
        stix(
            "[domain-name:value = 'a.example' OR ipv4-addr:value ISSUBSET '198.51.100.0/24']",
            r"[url:value = 'http://b.example/it\'s'] OR [ipv6-addr:value IN ('2001:db8::1', '2001:db8::2')]",
            "[network-traffic:dst_ref.type = 'ipv4-addr' AND network-traffic:dst_ref.value = '203.0.113.7' "
            "AND (network-traffic:dst_port = 80 OR network-traffic:dst_port = 81)]",
            "[domain-name:value != 'good.example']",
            "[domain-name:value = 'good.example'] AND [file:name = 'a.exe']",
            "[domain-name:value = 'good.example'] FOLLOWEDBY [domain-name:value = 'c.example']",
            f"[file:hashes.'MD5' = '{JA3}']",
            valid_until="2999-01-01T00:00:00Z",
        ),
        ["a.example", "198.51.100.0/24", "http://b.example/it's", "2001:db8::1", "2001:db8::2", "203.0.113.7:80",
         "203.0.113.7:81"],
    ),
}  # fmt: skip


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "list").write_bytes(content.encode() if isinstance(content, str) else content)
        entries, note = read_list(str(tmp_path / "list"))
        return dict(entries.select("indicator", "label").iter_rows()), note

    return read


@pytest.mark.slow
@pytest.mark.parametrize("name", LISTS)
def test_each_format_gives_its_indicators(read, name):
    text, expected = LISTS[name]
    found, note = read(text)
    assert found == expected if isinstance(expected, dict) else sorted(found) == sorted(expected)
    assert "unreadable" not in (note or "")


@pytest.mark.slow
def test_packing_and_encoding_change_nothing(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "full.zip", "w") as archive:
        archive.writestr("full.csv", THREATFOX)
    windows = THREATFOX.replace("\n", "\r\n")
    for content in (gzip.compress(THREATFOX.encode()), (tmp_path / "full.zip").read_bytes(), windows.encode("utf-16")):
        assert read(content) == read(THREATFOX)


def test_a_list_read_in_parts_gives_the_same(read, monkeypatch):
    text = "ioc,comment\r\n" + "".join(f'{number}.example,"two\r\nlines"\r\n' for number in range(20))
    whole = read(text)
    monkeypatch.setattr(loading, "_PIECE_CHARACTERS", 50)
    monkeypatch.setattr(columns, "_PART_ROWS", 9)
    assert read(text) == whole == ({f"{number}.example": "two\nlines" for number in range(20)}, None)


@pytest.mark.parametrize("name", HASH_LISTS)
def test_a_files_sha256_is_read(read, name):
    text, expected = HASH_LISTS[name]
    assert read(text)[0] == expected


def test_what_is_left_out_is_counted(read):
    found, note = read(f"a.example\n\n300.1.1.1\nsee good.example for more\n0.0.0.0/0\n{'a' * 40}\n")
    assert list(found) == ["a.example"]
    assert '3 unreadable (the first is line 3: "300.1.1.1"), 1 of kinds that are not matched' in note


def test_a_later_version_revokes_an_indicator(read):
    bundle = json.loads(stix("[domain-name:value = 'a.example']", "[domain-name:value = 'b.example']"))
    bundle["objects"].insert(0, bundle["objects"][0] | {"modified": "2026-02-01T00:00:00Z", "revoked": True})
    assert read(json.dumps(bundle)) == ({"b.example": None}, "the list list gave 1 indicator; left out: 1 revoked")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        (f"{BANNER}# Firstseen,DstIP,DstPort\n", "it is empty"),
        ("Unauthorized\n", "1 unreadable"),
        ("<!DOCTYPE html><a href='x'>\na.example\n", "web page"),
        ('{"type": "bundle", "objects": [', "not valid JSON"),
        pytest.param(zipped({"xl/workbook.xml": "<a/>"}), "save the sheet as CSV", id="workbook"),
        ("[" * 100_000, "nested too deeply"),
        (b"\xd4\xc3\xb2\xa1\0\0", "is not text"),
        (gzip.compress(b"a.example\n" * 99, mtime=0)[:-9], "truncated"),
        (f"# Listingdate,SHA1,Listingreason\n2026-01-01,{'a' * 40},C&C\n", "1 of kinds that are not matched"),
        (stix("[domain-name:value = 'a.example']", valid_until="2020-01-01T00:00:00Z"), "1 expired"),
    ],
    ids=lambda value: value[:20],
)
def test_a_list_without_indicators_is_an_error(read, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(content)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_zip_is_an_error(read, method):
    data = bytearray(zipped({"l": "a.example\n" * 50}, method))
    data[40] ^= 255
    with pytest.raises(UsageError, match="truncated or corrupt"):
        read(bytes(data))


@pytest.mark.slow
def test_damage_gives_entries_or_a_message(read):
    generator, outcomes = random.Random(0), set()
    for text, _ in list(LISTS.values()) * 3:
        data = bytearray(text.encode())
        for _ in range(4):
            data[generator.randrange(len(data))] = generator.choice(b"\"',.:/|\t\n[](){}#9a\xff")
        try:
            outcomes.add(bool(read(bytes(data))[0]))
        except UsageError:
            outcomes.add(None)
    assert outcomes == {True, None}


def test_a_changed_list_is_read_again_and_a_broken_one_is_not_taken(tmp_path):
    (path := tmp_path / "list").write_text("a.example\n")
    lists = IndicatorLists((str(path),))
    assert lists.load() is lists.refresh()
    path.write_text("other.example\n")
    assert lists.load().entries["key"].to_list() == ["a.example"]
    assert lists.refresh().entries["key"].to_list() == ["other.example"]
    path.write_text("")
    with pytest.raises(UsageError):
        lists.refresh()
    assert lists.load().entries["key"].to_list() == ["other.example"]


@pytest.mark.parametrize("name", [name for name in LISTS if name not in ("adblock", "remarks", "sheet")])
def test_a_list_given_as_an_input_points_to_the_option(tmp_path, name):
    (tmp_path / "list").write_text(LISTS[name][0])
    _, [report] = scanned(tmp_path / "list")
    assert report.status == "error" and "--intel" in report.message and "--fetch" not in report.message


def test_a_list_of_one_enormous_line_is_refused(tmp_path):
    (tmp_path / "list").write_text("a.example " * 600_000)
    with pytest.raises(UsageError, match="line longer than 4 MB"):
        read_list(str(tmp_path / "list"))


def join_with_port(side, value):
    return f"[network-traffic:{side}_ref.value = '{value}' AND network-traffic:dst_port = 22]"


GOOD = stix("[ipv4-addr:value = '203.0.113.5']")
SHARING = {"SharingGroup": {"Server": {"url": "https://misp.partner.example"}}, "Feed": {"url": "https://feed.example"}}
ATTRIBUTE = {"type": "ip-dst", "to_ids": True, "value": "203.0.113.5"}


@pytest.mark.parametrize(
    ("text", "indicators"),
    [
        (
            GOOD + stix("[ipv4-addr:value = '192.0.2.6']", id="indicator--9", valid_from="2999-01-01T00:00:00Z"),
            ["203.0.113.5"],
        ),
        (GOOD + stix("[ipv4-addr:value = '192.0.2.6']", id="indicator--9", labels=["benign"]), ["203.0.113.5"]),
        (stix(join_with_port("dst", "203.0.113.5/32"), join_with_port("dst", "192.0.2.0/24")), ["203.0.113.5:22"]),
        (stix(join_with_port("src", "203.0.113.5")), ["203.0.113.5"]),
        (json.dumps({"Event": {"info": "x", "Attribute": [ATTRIBUTE], **SHARING}}), ["203.0.113.5"]),
        (
            "#fields\tindicator\tindicator_type\tmeta.source\tmeta.whitelist\n203.0.113.5\tIntel::ADDR\ta\tF\n"
            "192.0.2.6\tIntel::ADDR\ta\t-\n192.0.2.6\tIntel::ADDR\tb\tT\n",
            ["203.0.113.5"],
        ),
    ],
    ids=["not valid yet", "benign in 2.0", "prefix and port", "other side's port", "MISP's context", "whitelist"],
)
def test_a_list_gives_only_what_its_standard_means(tmp_path, text, indicators):
    (tmp_path / "list").write_text(text)
    assert read_list(str(tmp_path / "list"))[0]["indicator"].to_list() == indicators


@pytest.mark.parametrize(
    ("line", "indicator"),
    [("203.0.113.0 255.255.255.0", "203.0.113.0/24"), ("203.0.*.*", "203.0.0.0/16"),
     ("203.0.113.76-77", "203.0.113.76/31"), ("tcp://203.0.113.77:443", "203.0.113.77:443"),
     ("203.0.113.77:443/tcp", "203.0.113.77:443"), ("hxxps://203.0.113[.]77/", "203.0.113.77:443")],
)  # fmt: skip
def test_addresses_are_matched_as_reports_and_firewalls_write_them(tmp_path, line, indicator):
    (tmp_path / "list").write_text(line)
    found, _ = scanned(ROOT / "examples/beacon.conn.json", detectors=["intel"], intel=tmp_path / "list")
    assert [finding.peer for finding in found] == [indicator]


def test_a_hash_that_may_be_a_files_is_not_taken_for_a_fingerprint_in_silence(read):
    assert "MD5 is not matched" in read(f"{JA3}\n")[1] and read(f"# JA3\n{JA3}\n")[1] is None


@pytest.mark.parametrize("start", ["[url:value = '", "url:value = '", "[file:hashes.'"])
def test_a_pattern_with_an_unclosed_quote_is_unreadable(start):
    (found,) = read_stix_records([{"pattern": start + "\\'" * 100_000 + "]"}])
    assert found["left_out"] == UNREADABLE

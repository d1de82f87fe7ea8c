"""`scan` of the same connections as each device writes them, and as Zeek's TSV, Zeek's JSON and Suricata's EVE."""
# ruff: noqa: E501

import json
import os
import re
import resource
import sys
from functools import partial

import numpy as np
import polars as pl

from benchmarks.measuring import THREATSIFT, expect, measure, report
from benchmarks.network.flow_logs import connections, write_log
from tests.support import SHARED

_ROWS, _CHUNK = 1_000_000, 100_000
_EVTX_HEADER_BYTES = 4096
_BARE_READ = "import sys, polars; print(polars.scan_lines(sys.argv[1]).select(polars.len()).collect().item())"
_PLACEHOLDER = re.compile(r"<<(\w+)>>")
# Each gives the lines for one connection.
FORMATS = {
    "dnsmasq": (
        "<<bsd>> dnsmasq[812]: query[A] <<name>> from <<src>>\n<<bsd>> dnsmasq[812]: forwarded <<name>> to 192.0.2.53\n"
        "<<bsd>> dnsmasq[812]: reply <<name>> is <<dst>>"
    ),
    "pihole-csv": "<<row>>,<<ts>>,1,2,<<name>>,<<src>>,192.0.2.53#53",
    "bind": "<<named>> queries: info: client @0x7f2a30767f68 <<src>>#<<sport>> (<<name>>): query: <<name>> IN A +E(0)K (10.0.9.1)",
    "unbound": (
        "<<bsd>> dns1 unbound[611]: [611:0] info: <<src>> <<name>>. A IN\n"
        "<<bsd>> dns1 unbound[611]: [611:0] info: <<src>> <<name>>. A IN NOERROR 0.139014 0 67"
    ),
    "adguard": (
        '{"T":"<<iso>>","QH":"<<name>>","QT":"A","QC":"IN","CP":"","Upstream":"192.0.2.53:53",'
        '"Answer":"AAGBgAABAAEAAAAAAWEHZXhhbXBsZQAAAQABwAwAAQABAAAAPAAExjNkHg==","IP":"<<src>>","Result":{},"Elapsed":7794}'
    ),
    "route53": (
        '{"version":"1.100000","account_id":"111122223333","region":"eu-west-1","vpc_id":"vpc-0a1b2c3d",'
        '"query_timestamp":"<<iso>>","query_name":"<<name>>.","query_type":"A","query_class":"IN","rcode":"NOERROR",'
        '"answers":[{"Rdata":"<<dst>>","Type":"A","Class":"IN"}],"srcaddr":"<<src>>","srcport":"<<sport>>","transport":"UDP"}'
    ),
    "windows-dns": (
        "<<us>> 0E24 PACKET  0000009AC98841A0 UDP Rcv <<src>>  2de6   Q [0001   D   NOERROR] A      <<labels>>\n"
        "<<us>> 0E24 PACKET  0000009AC98841A0 UDP Snd <<src>>  2de6 R Q [8081   DR  NOERROR] A      <<labels>>"
    ),
    "squid": "<<ts>> 200 <<src>> TCP_TUNNEL/200 <<received>> CONNECT <<name>>:<<dport>> - HIER_DIRECT/<<dst>> -",
    "squid-combined": (
        '<<src>> - - [<<clf>> +0000] "CONNECT <<name>>:<<dport>> HTTP/1.1" 200 <<received>> "-" "<<agent>>" TCP_TUNNEL:HIER_DIRECT'
    ),
    "access-text": '<<dst>> - - [<<clf>> +0000] "GET /page/<<sent>> HTTP/1.1" 200 <<received>> "-" "<<agent>>"',
    "haproxy": (
        "<<bsd>> lb1 haproxy[812]: <<dst>>:<<sport>> [<<clf>>.535] www~ app/web1 0/0/1/72/73 200 <<received>> - - ---- "
        '4/4/0/1/0 0/0 "GET /page/<<sent>> HTTP/1.1"'
    ),
    "traefik": (
        '{"ClientAddr":"<<dst>>:<<sport>>","ClientHost":"<<dst>>","ClientPort":"<<sport>>","ClientUsername":"-",'
        '"DownstreamContentSize":<<received>>,"DownstreamStatus":200,"Duration":36748897,"OriginStatus":200,'
        '"RequestAddr":"app.example","RequestHost":"app.example","RequestMethod":"GET","RequestPath":"/page/<<sent>>",'
        '"RequestProtocol":"HTTP/2.0","RequestScheme":"https","RouterName":"app@docker","StartUTC":"<<iso>>","level":"info"}'
    ),
    "nginx-proxy-manager": (
        '[<<clf>> +0000] - 200 200 - GET https app.example "/page/<<sent>>" [Client <<dst>>] [Length <<received>>] [Gzip -] '
        '[Sent-to 10.0.0.8] "<<agent>>" "-"'
    ),
    "filterlog": (
        "<<bsd>> fw filterlog[4123]: 85,,,1700000101,igb1,match,pass,in,4,0x0,,128,41000,0,DF,6,tcp,52,<<src>>,<<dst>>,"
        "<<sport>>,<<dport>>,0,S,963195500,,64240,,mss;nop;wscale;nop;nop;sackOK"
    ),
    "iptables": (
        "<<bsd>> gw kernel: [ 8075.230054] [UFW ALLOW] IN=eth1 OUT=eth0 MAC=00:00:5e:00:53:01:00:00:5e:00:53:02:08:00 "
        "SRC=<<src>> DST=<<dst>> LEN=52 TOS=0x00 PREC=0x00 TTL=127 ID=41000 DF PROTO=TCP SPT=<<sport>> DPT=<<dport>> "
        "WINDOW=64240 RES=0x00 SYN URGP=0 "
    ),
    "fortigate": (
        '<189>date=2026-03-17 time=12:40:08 devname="FG100F" devid="FG100FTK00000000" eventtime=<<ns>> tz="+0200" '
        'logid="0000000013" type="traffic" subtype="forward" level="notice" vd="root" srcip=<<src>> srcport=<<sport>> '
        'srcintf="lan" dstip=<<dst>> dstport=<<dport>> dstintf="wan1" sessionid=1<<row>> proto=6 action="close" policyid=1 '
        'policytype="policy" service="HTTPS" dstcountry="United States" trandisp="snat" transip=192.0.2.1 '
        'transport=<<sport>> duration=0 sentbyte=<<sent>> rcvdbyte=<<received>> sentpkt=6 rcvdpkt=7 appcat="unscanned"'
    ),
    "panos": (
        "<<bsd>> PA-440 1,<<pan>>,012801000001,TRAFFIC,end,2562,<<pan>>,<<src>>,<<dst>>,192.0.2.1,<<dst>>,allow-out,,,ssl,"
        "vsys1,trust,untrust,ethernet1/2,ethernet1/1,fwd,<<pan>>,1<<row>>,1,<<sport>>,<<dport>>,<<sport>>,<<dport>>,0x40001c,"
        "tcp,allow,4666,<<sent>>,<<received>>,13,<<pan>>,0,any,0,7312415129244541000,0x0,10.0.0.0-10.255.255.255,"
        "United States,0,6,7,tcp-fin,0,0,0,0,,PA-440,from-policy"
    ),
    "asa": (
        "<<cisco>> asa : %ASA-6-302013: Built outbound TCP connection <<row>> for outside:<<dst>>/<<dport>> "
        "(<<dst>>/<<dport>>) to inside:<<src>>/<<sport>> (192.0.2.1/<<sport>>)\n"
        "<<cisco>> asa : %ASA-6-302014: Teardown TCP connection <<row>> for outside:<<dst>>/<<dport>> to "
        "inside:<<src>>/<<sport>> duration 0:00:00 bytes <<received>> TCP FINs"
    ),
    "windows-firewall": "<<plain>> ALLOW TCP <<src>> <<dst>> <<sport>> <<dport>> 0 - 0 0 0 - - - SEND",
    "sysmon as XML": (
        "<Event xmlns='http://schemas.microsoft.com/win/2004/08/events/event'><System><Provider "
        "Name='Microsoft-Windows-Sysmon' Guid='{5770385f-c22a-43e0-bf4c-06f5698ffbd9}'/><EventID>3</EventID><Version>5"
        "</Version><Level>4</Level><Task>3</Task><TimeCreated SystemTime='<<iso>>'/><EventRecordID><<row>></EventRecordID>"
        "<Channel>Microsoft-Windows-Sysmon/Operational</Channel><Computer>ws-<<src>></Computer></System><EventData>"
        "<Data Name='RuleName'>-</Data><Data Name='UtcTime'><<plain>>.371</Data><Data Name='ProcessId'>4120</Data>"
        "<Data Name='Image'>C:\\Tools\\chrome.exe</Data><Data Name='User'>CORP\\user0</Data><Data Name='Protocol'>tcp</Data>"
        "<Data Name='Initiated'>true</Data><Data Name='SourceIsIpv6'>false</Data><Data Name='SourceIp'><<src>></Data>"
        "<Data Name='SourcePort'><<sport>></Data><Data Name='DestinationIsIpv6'>false</Data><Data Name='DestinationIp'>"
        "<<dst>></Data><Data Name='DestinationHostname'>-</Data><Data Name='DestinationPort'><<dport>></Data></EventData></Event>"
    ),
    "sysmon as JSON": (
        '{"EventTime":"<<plain>>","Hostname":"ws-<<src>>","EventID":3,"SourceName":"Microsoft-Windows-Sysmon",'
        '"RecordNumber":<<row>>,"Channel":"Microsoft-Windows-Sysmon/Operational","UtcTime":"<<plain>>.370","ProcessId":"4120",'
        '"Image":"C:\\\\Tools\\\\chrome.exe","Protocol":"tcp","Initiated":"true","SourceIp":"<<src>>","SourcePort":"<<sport>>",'
        '"DestinationIsIpv6":"false","DestinationIp":"<<dst>>","DestinationHostname":"-","DestinationPort":"<<dport>>"}'
    ),
    "defender-csv": "<<iso>>,ws-<<src>>,ConnectionSuccess,<<dst>>,<<dport>>,<<name>>,<<src>>,<<sport>>,Tcp,chrome.exe",
    "sshd": "<<bsd>> web1 sshd[41]: Accepted publickey for ann from <<src>> port <<sport>> ssh2: ED25519 SHA256:<<uid>>",
}
_HEADERS = {
    "pihole-csv": "id,timestamp,type,status,domain,client,forward\n",
    "defender-csv": "Timestamp,DeviceName,ActionType,RemoteIP,RemotePort,RemoteUrl,LocalIP,LocalPort,Protocol,"
    "InitiatingProcessFileName\n",
}
_WITHOUT_BEACON = ("access-text", "haproxy", "traefik", "nginx-proxy-manager", "sshd")
_MONITORS = {
    "Zeek's JSON": (
        '{"ts":<<ts>>,"uid":"<<uid>>","id.orig_h":"<<src>>","id.orig_p":<<sport>>,"id.resp_h":"<<dst>>","id.resp_p":<<dport>>,'
        '"proto":"tcp","service":"ssl","duration":0.2,"orig_bytes":<<sent>>,"resp_bytes":<<received>>,"conn_state":"SF",'
        '"local_orig":true,"local_resp":false,"missed_bytes":0,"history":"ShADadFf","orig_pkts":6,"orig_ip_bytes":1<<sent>>,'
        '"resp_pkts":7,"resp_ip_bytes":1<<received>>}'
    ),
    "Suricata's EVE": (
        '{"timestamp":"<<eve>>","flow_id":<<row>>,"event_type":"flow","src_ip":"<<src>>","src_port":<<sport>>,'
        '"dest_ip":"<<dst>>","dest_port":<<dport>>,"proto":"TCP","app_proto":"tls","flow":{"pkts_toserver":6,'
        '"pkts_toclient":7,"bytes_toserver":1<<sent>>,"bytes_toclient":1<<received>>,"start":"<<eve>>","end":"<<eve>>","age":0,'
        '"state":"closed","reason":"timeout","alerted":false},"tcp":{"tcp_flags":"1b","tcp_flags_ts":"1b",'
        '"tcp_flags_tc":"1b","syn":true,"fin":true,"psh":true,"ack":true,"state":"closed"}}'
    ),
}
_SPELLINGS = {
    "bsd": "%b %e %H:%M:%S", "iso": "%Y-%m-%dT%H:%M:%S%.6fZ", "eve": "%Y-%m-%dT%H:%M:%S%.6f+0000",
    "named": "%d-%b-%Y %H:%M:%S%.3f", "us": "%-m/%-d/%Y %-I:%M:%S %p", "clf": "%d/%b/%Y:%H:%M:%S",
    "pan": "%Y/%m/%d %H:%M:%S", "cisco": "%b %d %Y %H:%M:%S", "plain": "%Y-%m-%d %H:%M:%S",
}  # fmt: skip
col = pl.col
_SITE = "site" + col("id.resp_h").str.replace_all(".", "x", literal=True)
_VALUES = {
    **{name: (col("ts") * 1e6).cast(pl.Datetime("us")).dt.strftime(each) for name, each in _SPELLINGS.items()},
    "ts": col("ts").cast(pl.Decimal(13, 3)),
    "ns": (col("ts") * 1e9).cast(pl.Int64),
    "src": col("id.orig_h"),
    "dst": col("id.resp_h"),
    "sport": col("id.orig_p"),
    "dport": col("id.resp_p"),
    "sent": col("orig_bytes").fill_null(0),
    "received": col("resp_bytes").fill_null(0),
    "name": "www." + _SITE + ".example",
    "labels": "(3)www(" + _SITE.str.len_bytes().cast(pl.String) + ")" + _SITE + "(7)example(0)",
    "agent": pl.lit("Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/133.0.0.0 Safari/537.36"),
    "uid": col("uid"),
    "row": col("row"),
}


def write_lines(path, template, rows, header="", cut_every=None):
    """Write the template for each connection, and return the number of lines."""
    parts, random = _PLACEHOLDER.split(template), np.random.default_rng(0)
    line = pl.concat_str(_VALUES[part] if at % 2 else pl.lit(part) for at, part in enumerate(parts))
    if cut_every:
        line = pl.when(col("row") % cut_every == 500).then(line.str.head(150)).otherwise(line)
    with path.open("wb", buffering=0) as file:
        file.write(header.encode())
        for first in range(0, rows, _CHUNK):
            chunk = connections(first, min(_CHUNK, rows - first), random).with_row_index("row", first)
            # In a resolver's log, a timer that keeps to the second is taken for ordinary software.
            delay_s = pl.Series(random.uniform(0, 4, chunk.height))
            chunk = chunk.with_columns(col("ts") + pl.when(col("id.orig_h") == "10.9.0.1").then(delay_s).otherwise(0))
            chunk.select(line).write_csv(file, include_header=False, quote_style="never")
    # Syslog's times take their year from the file's date.
    os.utime(path, 2 * (chunk["ts"][-1],))
    return rows * (template.count("\n") + 1)


def check_scan(lines, has_beacon, status, stdout, stderr):
    records = [json.loads(line) for line in stdout.splitlines()]
    expect(
        "the input",
        [(each["status"], each["records"]) for each in records if each["type"] == "input"],
        [(status, lines)],
    )
    subjects = {each["subject"] for each in records if each["type"] == "finding" and each["detector"] == "c2"}
    expect("beacons", subjects, {"10.9.0.1"} if has_beacon else set())


def _scan(path, lines, has_beacon=True, status="ok"):
    """Return the measure of one scan, and its CPU seconds."""
    check, before = partial(check_scan, lines, has_beacon, status), _count_cpu_s()
    command = [THREATSIFT, "scan", path, "--format", "jsonl"]
    cost = measure(command, repeats=1, check=check, patience_s=1200, is_partial=status == "partial")
    return cost, _count_cpu_s() - before


def _count_cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def compare_monitors(log, rows):
    random = np.random.default_rng(0)
    write_log(log, (connections(first, _CHUNK, random) for first in range(0, rows, _CHUNK)))
    tsv, tsv_cpu_s = _scan(log, rows)
    report(f"scan, {rows:,} connections as Zeek's TSV", tsv)
    print(f"    {rows / tsv_cpu_s:,.0f} lines a CPU second")
    for name, template in _MONITORS.items():
        for cut_every in (None, 1000):
            write_lines(log, template, rows, cut_every=cut_every)
            ours, cpu_s = _scan(log, rows, status="partial" if cut_every else "ok")
            ratios = f"{ours.seconds / tsv.seconds:.1f} times as long, and {cpu_s / tsv_cpu_s:.1f} times the CPU"
            print(f"    {name}{', 0.1% cut' if cut_every else ''}: {ratios}", flush=True)


def time_evtx(log, copies):
    """Time the chunks of two real files, which hold 20 events between them, repeated."""
    files = [path.read_bytes() for path in sorted(SHARED.glob("device-logs/sysmon-evtx/*.evtx"))]
    if not files:
        print("scan of an .evtx file: it needs ../shared")
        return
    log.write_bytes(files[0][:_EVTX_HEADER_BYTES] + b"".join(each[_EVTX_HEADER_BYTES:] for each in files) * copies)
    ours, cpu_s = _scan(log, 20 * copies, has_beacon=False)
    report(f"scan, {20 * copies:,} events in an .evtx file", ours)
    print(f"    {20 * copies / ours.seconds:,.0f} events a second, and {20 * copies / cpu_s:,.0f} a CPU second")


def run(folder, scale):
    log, rows = folder / "log", scale * _ROWS
    # This has the kernels compiled, which is part of no job here.
    _scan(log, write_lines(log, FORMATS["squid"], _CHUNK))
    for name, template in FORMATS.items():
        lines = write_lines(log, template, rows, _HEADERS.get(name, ""))
        ours, cpu_s = _scan(log, lines, name not in _WITHOUT_BEACON)
        peer = measure([sys.executable, "-c", _BARE_READ, log], repeats=1)
        report(f"scan, {lines:,} lines of {name}", ours)
        print(f"    {ours.seconds / peer.seconds:.0f} times as long as counting its lines in Polars")
        print(f"    {lines / ours.seconds:,.0f} lines a second, and {lines / cpu_s:,.0f} a CPU second", flush=True)
    time_evtx(log, rows // 200)
    compare_monitors(log, rows)

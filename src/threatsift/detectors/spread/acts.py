"""From the events of DCE-RPC, SMB, Kerberos, NTLM and HTTP to acts: which host showed which sign to which other."""

from collections.abc import Callable

import polars as pl

from threatsift._util.times import HOUR_US
from threatsift.detectors.spread.signs import ACTOR, IS_CONTROLLER, IS_REPLICA, LOGGED_ON, SIGNS, TARGET
from threatsift.tables.table import Totals
from threatsift.traffic.events import RC4, UNKNOWN_ACCOUNT, WRONG_PASSWORD

col, lit = pl.col, pl.lit
_LONGEST_ITEM = 200
_WINRM_PORTS = (5985, 5986)
# By the sign, the interface and its operations.
_CALLS = (
    ("new service", "svcctl", "CreateServiceW CreateServiceA CreateServiceWOW64W CreateServiceWOW64A CreateWowService"),
    ("changed service", "svcctl", "ChangeServiceConfigW ChangeServiceConfigA"),
    ("started program", "svcctl", "StartServiceW StartServiceA"),
    ("service manager", "svcctl", "OpenSCManagerW OpenSCManagerA OpenSCManager2"),
    ("task", "atsvc", "NetrJobAdd"),
    ("task", "ITaskSchedulerService", "SchRpcRegisterTask"),
    ("started program", "ITaskSchedulerService", "SchRpcRun"),
    ("wmi method", "IWbemServices", "ExecMethod ExecMethodAsync"),
    ("wmi object", "IWbemServices", "PutClass PutClassAsync PutInstance PutInstanceAsync"),
    ("dcom", "IDispatch", "Invoke"),
    ("registry change", "winreg", "BaseRegSetValue"),
    ("secrets", "winreg", "BaseRegSaveKey BaseRegSaveKeyEx"),
    ("secrets", "lsarpc", "LsarRetrievePrivateData"),
    ("cleared log", "eventlog", "ElfrClearELFW ElfrClearELFA"),
    ("cleared log", "IEventService", "EvtRpcClearLog"),
    ("replication", "drsuapi", "DRSGetNCChanges"),
    ("zerologon", "netlogon", "NetrServerAuthenticate NetrServerAuthenticate2 NetrServerAuthenticate3"),
    ("account list", "samr", "SamrEnumerateUsersInDomain SamrEnumerateGroupsInDomain"),
    ("group list", "samr", "SamrGetMembersInAlias"),
    ("session list", "srvsvc", "NetrSessionEnum"),
    ("session list", "wkssvc", "NetrWkstaUserEnum"),
    ("share list", "srvsvc", "NetrShareEnum"),
)
SIGN_OF_CALL = {f"{interface} {name}": sign for sign, interface, names in _CALLS for name in names.split()}
_ROLE_OF_INTERFACE = {"netlogon": IS_CONTROLLER, "drsuapi": IS_REPLICA}
_PROGRAM = r"(?i)\.(exe|dll|sys|com|scr|cpl|msi|bat|cmd|ps1|vbs|hta)$"
# The output files of Impacket's shells, and the usual pipes of RemCom and Cobalt Strike.
_TOOL_FILE = r"^(__output(_\w+)?|__\d{5}(\d{5}\.\d+)?|RemCom_communicaton|msagent_\w{2,4}|MSSE-\d+-server)$"
# The services of a computer's account, whose long and random password nobody can crack.
_MACHINE_SERVICE = r"(?i)^(krbtgt|host|cifs|ldap|rpcss|gc|dns|termsrv|wsman|restrictedkrbhost|[0-9a-f-]{36})(/|$)|\$"

# The hour is a key, so that a routine can be told from a single visit.
TABLE = Totals(
    what="spread's calls, copies and logons",
    keys=[*ACTOR, *TARGET, "sign", "item", "hour_number"],
    columns={"dst_port": "min"},
    group=[*ACTOR, "sign"],
    worth=24 * col("sign").is_in(list(SIGNS)),
    matters=col("sign").is_in(list(SIGNS)),
)


def extract_acts(kind: str, events: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each event that is a sign, or that shows its server to be a domain controller."""
    if kind == "http" and not events["dst_port"].is_in(_WINRM_PORTS).any():
        return pl.DataFrame()
    sign, item = _READERS[kind]()
    return (
        events.lazy()
        .select(
            *ACTOR, *TARGET, "time_us", "source", col("dst_port").fill_null(0),
            sign=sign, item=item.str.head(_LONGEST_ITEM).fill_null(""), hour_number=col("time_us") // HOUR_US,
        )
        .drop_nulls(["sign", *ACTOR, *TARGET])
        .filter(pl.struct(high="src_high", low="src_low") != pl.struct(high="dst_high", low="dst_low"))
        .collect(engine="in-memory")
    )  # fmt: skip


def _read_calls() -> tuple[pl.Expr, pl.Expr]:
    sign = (col("interface") + " " + col("operation")).replace_strict(SIGN_OF_CALL, default=None)
    # Each try at Netlogon is an item of its own, since only their pace tells the exploit from a computer that starts.
    item = pl.when(sign == "zerologon").then(col("time_us").cast(pl.String))
    return pl.coalesce(sign, col("interface").replace_strict(_ROLE_OF_INTERFACE, default=None)), item


def _read_shares() -> tuple[pl.Expr, pl.Expr]:
    name, share = col("name"), col("share")
    # Where the connection to the share was not seen, the path may show a whole drive.
    is_on_drive = name.str.contains(r"(?i)^(windows|programdata|users\\public)\\")
    is_admin_share = pl.coalesce(share.str.contains(r"(?i)^(admin|[a-z])\$$"), is_on_drive)
    is_written = is_admin_share & col("action").is_in(["create", "write", "rename"])
    sign = (
        pl.when(name.str.contains(_TOOL_FILE)).then(lit("attack tool"))
        .when(is_written, name.str.contains(_PROGRAM)).then(lit("program copy"))
        .when(is_written).then(lit("file copy"))
        .when(is_admin_share, col("action") == "connect").then(lit("admin share"))
    )  # fmt: skip
    return sign, name


def _read_kerberos() -> tuple[pl.Expr, pl.Expr]:
    is_logon, has_succeeded = col("request") == "AS", col("error") == 0
    is_person = ~col("client").str.contains("$", literal=True)
    has_weak_key = is_logon & has_succeeded & is_person & (col("key_cipher") == RC4)
    is_crackable = (col("request") == "TGS") & has_succeeded & ~col("service").str.contains(_MACHINE_SERVICE)
    sign = (
        pl.when(is_crackable, col("cipher") == RC4).then(lit("rc4 ticket"))
        .when(is_crackable).then(lit("service ticket"))
        .when(has_weak_key, ~col("has_preauth")).then(lit("no preauth"))
        .when(has_weak_key, col("cipher") != RC4).then(lit("rc4 logon"))
        .when(is_logon, has_succeeded).then(lit(LOGGED_ON))
        .when(col("error") == WRONG_PASSWORD).then(lit("wrong password"))
        .when(col("error") == UNKNOWN_ACCOUNT).then(lit("unknown account"))
        .when(has_succeeded).then(lit(IS_CONTROLLER))
    )  # fmt: skip
    item = pl.when(is_crackable).then("service").when(sign != IS_CONTROLLER).then("client")
    return sign, item.str.to_lowercase()


def _read_ntlm() -> tuple[pl.Expr, pl.Expr]:
    outcome = pl.when(col("success")).then(lit(LOGGED_ON)).when(~col("success")).then(lit("wrong password"))
    return pl.when(col("user") != "").then(outcome), col("user").str.to_lowercase()


def _read_requests() -> tuple[pl.Expr, pl.Expr]:
    """Leave out the forwarding of event logs, which uses longer paths on the same port."""
    is_command = col("dst_port").is_in(_WINRM_PORTS) & col("uri").str.contains(r"(?i)^/wsman/?(\?|$)")
    return pl.when(is_command).then(lit("winrm")), lit("")


_READERS: dict[str, Callable[[], tuple[pl.Expr, pl.Expr]]] = {
    "rpc": _read_calls, "smb": _read_shares, "kerberos": _read_kerberos, "ntlm": _read_ntlm, "http": _read_requests,
}  # fmt: skip

"""EVE's events of SMB, DCE-RPC, Kerberos and files. An `smb` event that holds a call or a logon has its own name."""

import polars as pl

from threatsift.inputs.logs.events.fields import EventLayout, read_members, read_number, read_text
from threatsift.inputs.logs.events.windows_codes import cut_to_share, name_operation, parse_cipher, parse_kerberos_error
from threatsift.traffic.events import EXECUTABLE
from threatsift.traffic.protocols.windows.interfaces import BY_UUID

# The field that sets such an `smb` event apart, and the name that it then goes by.
SMB_MARKS = {"smb.dcerpc.opnum": "smb call", "smb.dcerpc.interfaces": "smb call", "smb.ntlmssp.user": "smb logon"}
_NEW_FILE = ["FILE_CREATE", "FILE_SUPERSEDE", "FILE_OVERWRITE", "FILE_OVERWRITE_IF"]
# How libmagic begins its description of a file, which is logged with `force-magic: yes`.
_MAGIC = {
    "PE32": EXECUTABLE, "MS-DOS": EXECUTABLE, "ELF": "application/x-executable", "Zip": "application/zip",
    "RAR": "application/x-rar", "7-zip": "application/x-7z-compressed",
}  # fmt: skip


def _read_path(*fields: str) -> pl.Expr:
    return read_text(*fields).str.strip_chars_start("\\")


def _read_name(field: str) -> pl.Expr:
    return pl.when(~read_text(field).is_in(["", "<empty>"])).then(read_text(field))


def _describe_calls(prefix: str, number_field: str) -> EventLayout:
    """Describe the columns of RPC calls.

    Older versions of Suricata name the interface only in the bind, so that of the flow's latest bind is taken.
    """
    uuid = read_members(f"{prefix}.interfaces", "uuid").list.last().forward_fill().over("flow_id")
    interface = uuid.replace(BY_UUID)
    operation = name_operation(interface, read_text(number_field))
    columns = {"uid": read_text("flow_id"), "interface": interface, "operation": operation}
    return EventLayout("rpc", columns, is_context=read_text(f"{prefix}.interfaces").is_not_null())


_COMMAND, _HAS_FAILED = read_text("smb.command"), read_text("smb.status") != "STATUS_SUCCESS"
_IS_NEW = read_text("smb.disposition").is_in(_NEW_FILE)
_ACTION = (
    pl.when(_HAS_FAILED).then(None)
    .when(_COMMAND.str.contains("TREE_CONNECT")).then(pl.lit("connect"))
    .when(read_text("smb.rename.to").is_not_null()).then(pl.lit("rename"))
    .when(read_text("smb.access") == "delete on close").then(pl.lit("delete"))
    .when(_IS_NEW & read_text("smb.directory").is_not_null()).then(pl.lit("create folder"))
    .when(_IS_NEW).then(pl.lit("create"))
    .when(read_text("smb.disposition").is_not_null()).then(pl.lit("open"))
    .when(_COMMAND.str.contains("_READ")).then(pl.lit("read"))
    .when(_COMMAND.str.contains("_WRITE")).then(pl.lit("write"))
)  # fmt: skip
# Only some events name their share.
_SHARE = cut_to_share(read_text("smb.share", "smb.named_pipe")).forward_fill().over("flow_id", "smb.tree_id")
_SMB = {
    "uid": read_text("flow_id"),
    "action": _ACTION,
    "share": _SHARE,
    "name": _read_path("smb.rename.to", "smb.filename", "smb.directory"),
    "old_name": _read_path("smb.rename.from"),
}

_NTLM = {
    "uid": read_text("flow_id"),
    "user": _read_name("smb.ntlmssp.user"),
    "domain": _read_name("smb.ntlmssp.domain"),
    "host_name": _read_name("smb.ntlmssp.host"),
    "success": ~_HAS_FAILED,
}

_KERBEROS = {
    "uid": read_text("flow_id"),
    "from_server": (read_text("src_port") == "88") & (read_text("dest_port") != "88"),
    "request": read_text("krb5.failed_request", "krb5.msg_type").str.extract(r"^KRB_(AS|TGS)_"),
    "client": _read_name("krb5.cname"),
    "service": _read_name("krb5.sname"),
    "error": pl.when(read_text("krb5.msg_type").str.ends_with("_REP"))
    .then(0)
    .otherwise(parse_kerberos_error(read_text("krb5.error_code"))),
    "cipher": parse_cipher(read_text("krb5.ticket_encryption")),
    "key_cipher": pl.when(read_text("krb5.msg_type") == "KRB_AS_REP").then(parse_cipher(read_text("krb5.encryption"))),
}

_HAS_GAPS = read_text("fileinfo.gaps").is_in(["true", "True"]) | (read_text("fileinfo.state") != "CLOSED")
_FILE = {
    "uid": read_text("flow_id"),
    # The event's source is the side that sent the file.
    "from_server": pl.lit(True),
    "url": "http://" + read_text("http.hostname") + read_text("http.url"),
    "name": _read_path("fileinfo.filename"),
    "media_type": read_text("fileinfo.magic").str.extract(r"^([\w-]+)").replace_strict(_MAGIC, default=None),
    "size_bytes": read_number("fileinfo.size"),
    "sha256": pl.when(~_HAS_GAPS.fill_null(False)).then(read_text("fileinfo.sha256")),
}

EVE_WINDOWS_EVENTS = {
    "smb": EventLayout("smb", _SMB, is_context=_COMMAND.str.contains("TREE_CONNECT")),
    "smb call": _describe_calls("smb.dcerpc", "smb.dcerpc.opnum"),
    "smb logon": EventLayout("ntlm", _NTLM),
    "dcerpc": _describe_calls("dcerpc", "dcerpc.req.opnum"),
    "krb5": EventLayout("kerberos", _KERBEROS),
    "fileinfo": EventLayout("downloads", _FILE),
}

"""Zeek's logs of SMB, DCE-RPC, Kerberos, NTLM and files, by their names."""

import polars as pl

from threatsift.inputs.logs.events.fields import EventLayout, read_items, read_number, read_text, read_truth
from threatsift.inputs.logs.events.windows_codes import cut_to_share, name_operation, parse_cipher, parse_kerberos_error
from threatsift.traffic.packets.schema import TCP
from threatsift.traffic.protocols.windows.interfaces import BY_PIPE

_ACTIONS = {
    "SMB::FILE_OPEN": "open", "SMB::PIPE_OPEN": "open", "SMB::FILE_READ": "read", "SMB::FILE_WRITE": "write",
    "SMB::FILE_RENAME": "rename", "SMB::FILE_DELETE": "delete",
}  # fmt: skip


def _read_path(field: str) -> pl.Expr:
    """Read a path, whose backslashes Zeek's own format escapes."""
    return read_text(field).str.replace_all(r"\\\\|\\x5c", "\\").str.strip_chars_start("\\")


_ACTION = read_text("action").replace_strict(_ACTIONS, default=None, return_dtype=pl.String)
# By default Zeek logs no writes, and does not say whether a file was there. An empty one with an ending is new.
_IS_NEW = (
    (read_text("action") == "SMB::FILE_OPEN")
    & (read_number("size") == 0)
    & read_text("name").str.contains(r"\.[^\\]+$")
)
_SMB_FILES = {
    "uid": read_text("uid"),
    "action": pl.when(_IS_NEW).then(pl.lit("create")).otherwise(_ACTION),
    "share": cut_to_share(_read_path("path")),
    "name": _read_path("name"),
    "old_name": pl.when(_ACTION == "rename").then(_read_path("prev_name")),
}
_SMB_MAPPING = {"uid": read_text("uid"), "action": pl.lit("connect"), "share": cut_to_share(_read_path("path"))}

_PIPE = cut_to_share(_read_path("named_pipe")).str.to_lowercase()
_INTERFACE = pl.coalesce(
    read_text("endpoint").str.strip_prefix("unknown-"), _PIPE.replace_strict(BY_PIPE, default=None)
)
_DCE_RPC = {
    "uid": read_text("uid"),
    "interface": _INTERFACE,
    "operation": name_operation(_INTERFACE, read_text("operation").str.strip_prefix("unknown-")),
}

_KERBEROS = {
    "uid": read_text("uid"),
    "request": read_text("request_type"),
    "client": read_text("client").str.extract(r"^(.+)/[^/]*$"),
    "service": read_text("service"),
    "error": pl.when(read_truth("success")).then(0).otherwise(parse_kerberos_error(read_text("error_msg"))),
    "cipher": parse_cipher(read_text("cipher")),
}

_NTLM = {
    "uid": read_text("uid"),
    "user": read_text("username"),
    "domain": read_text("domainname"),
    "host_name": read_text("hostname"),
    "success": read_truth("success"),
}

# Before Zeek 5.1, the log named the hosts that received and sent a file, and not the connection's ends.
_FILES = {
    "uid": pl.coalesce(read_text("uid"), read_items(read_text("conn_uids")).list.first()),
    "src": pl.coalesce(read_text("id.orig_h"), read_items(read_text("rx_hosts")).list.first()),
    "dst": pl.coalesce(read_text("id.resp_h"), read_items(read_text("tx_hosts")).list.first()),
    "from_server": read_truth("is_orig") & read_text("id.orig_h").is_not_null(),
    "name": _read_path("filename"),
    "media_type": read_text("mime_type"),
    "size_bytes": pl.coalesce(read_number("total_bytes"), read_number("seen_bytes")),
    "sha256": read_text("sha256"),
}

ZEEK_WINDOWS_EVENTS = {
    "smb_files": EventLayout("smb", _SMB_FILES, TCP),
    "smb_mapping": EventLayout("smb", _SMB_MAPPING, TCP),
    "dce_rpc": EventLayout("rpc", _DCE_RPC, TCP),
    "kerberos": EventLayout("kerberos", _KERBEROS, TCP),
    "ntlm": EventLayout("ntlm", _NTLM, TCP),
    "files": EventLayout("downloads", _FILES, TCP),
}

"""Zeek's logs of SMB, DCE-RPC, Kerberos, NTLM and files, by their names."""

import polars as pl

from threatsift.inputs.logs.fields import EventLayout, items, number, text, truth
from threatsift.inputs.logs.windows_codes import code_cipher, code_kerberos_error, cut_to_share, name_operation
from threatsift.traffic.packets.schema import TCP
from threatsift.traffic.protocols.windows.interfaces import BY_PIPE

_ACTIONS = {
    "SMB::FILE_OPEN": "open", "SMB::PIPE_OPEN": "open", "SMB::FILE_READ": "read", "SMB::FILE_WRITE": "write",
    "SMB::FILE_RENAME": "rename", "SMB::FILE_DELETE": "delete",
}  # fmt: skip


def _path(field: str) -> pl.Expr:
    """Read a path, whose backslashes Zeek's own format escapes."""
    return text(field).str.replace_all(r"\\\\|\\x5c", "\\").str.strip_chars_start("\\")


_ACTION = text("action").replace_strict(_ACTIONS, default=None, return_dtype=pl.String)
# By default Zeek logs no writes, and does not say whether a file was there. An empty one with an ending is new.
_IS_NEW = (text("action") == "SMB::FILE_OPEN") & (number("size") == 0) & text("name").str.contains(r"\.[^\\]+$")
_SMB_FILES = {
    "uid": text("uid"),
    "action": pl.when(_IS_NEW).then(pl.lit("create")).otherwise(_ACTION),
    "share": cut_to_share(_path("path")),
    "name": _path("name"),
    "old_name": pl.when(_ACTION == "rename").then(_path("prev_name")),
}
_SMB_MAPPING = {"uid": text("uid"), "action": pl.lit("connect"), "share": cut_to_share(_path("path"))}

_PIPE = cut_to_share(_path("named_pipe")).str.to_lowercase()
_INTERFACE = pl.coalesce(text("endpoint").str.strip_prefix("unknown-"), _PIPE.replace_strict(BY_PIPE, default=None))
_DCE_RPC = {
    "uid": text("uid"),
    "interface": _INTERFACE,
    "operation": name_operation(_INTERFACE, text("operation").str.strip_prefix("unknown-")),
}

_KERBEROS = {
    "uid": text("uid"),
    "request": text("request_type"),
    "client": text("client").str.extract(r"^(.+)/[^/]*$"),
    "service": text("service"),
    "error": pl.when(truth("success")).then(0).otherwise(code_kerberos_error(text("error_msg"))),
    "cipher": code_cipher(text("cipher")),
}

_NTLM = {
    "uid": text("uid"),
    "user": text("username"),
    "domain": text("domainname"),
    "host_name": text("hostname"),
    "success": truth("success"),
}

# Before Zeek 5.1, the log named the hosts that received and sent a file, and not the connection's ends.
_FILES = {
    "uid": pl.coalesce(text("uid"), items(text("conn_uids")).list.first()),
    "src": pl.coalesce(text("id.orig_h"), items(text("rx_hosts")).list.first()),
    "dst": pl.coalesce(text("id.resp_h"), items(text("tx_hosts")).list.first()),
    "from_server": truth("is_orig") & text("id.orig_h").is_not_null(),
    "name": _path("filename"),
    "media_type": text("mime_type"),
    "size_bytes": pl.coalesce(number("total_bytes"), number("seen_bytes")),
    "sha256": text("sha256"),
}

ZEEK_WINDOWS_EVENTS = {
    "smb_files": EventLayout("smb", _SMB_FILES, TCP),
    "smb_mapping": EventLayout("smb", _SMB_MAPPING, TCP),
    "dce_rpc": EventLayout("rpc", _DCE_RPC, TCP),
    "kerberos": EventLayout("kerberos", _KERBEROS, TCP),
    "ntlm": EventLayout("ntlm", _NTLM, TCP),
    "files": EventLayout("downloads", _FILES, TCP),
}

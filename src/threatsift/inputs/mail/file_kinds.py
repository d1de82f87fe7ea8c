"""What an attached file is. The sender chooses its name and its type, so its content counts as well."""

import re

from threatsift.records.mail import Runnable

_ENDINGS: dict[Runnable, str] = {
    "program": "exe com scr pif cpl dll ocx xll wll msi msp msix msixbundle appx appxbundle jar apk xbap gadget pkg",
    "script": "js jse vbs vbe vb wsf wsh wsc sct hta bat cmd ps1 psm1 chm reg inf msc jnlp scpt applescript command"
    " ws psd1 ps1xml psc1 msh",
    "source": "sh bash py pyw pyz",
    "shortcut": "lnk url website webloc inetloc scf desktop iqy slk rdp application appref-ms appinstaller diagcab"
    " library-ms search-ms searchconnector-ms settingcontent-ms vsto udl odc oqy dqy rqy theme",
    "disk image": "iso img udf vhd vhdx dmg",
}
_BY_ENDING = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings.split()}
_BY_CONTENT: tuple[tuple[Runnable, re.Pattern[bytes]], ...] = (
    ("program", re.compile(rb"MZ.{0,62}\0|\x7fELF|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe", re.S)),
    ("script", re.compile(rb"ITSF\x03|#@~\^|(?i:\s*@echo off)")),
    ("source", re.compile(rb"#! ?/")),
    ("shortcut", re.compile(rb"L\0\0\0\x01\x14\x02\0|(?i:(\xef\xbb\xbf)?\s*\[(InternetShortcut|Desktop Entry)\])")),
    ("disk image", re.compile(rb"vhdxfile|conectix|.{32769}(CD001|BEA01)", re.S)),
)
# These may hold a lure, and are not opened.
_CLOSED = {
    b"7z\xbc\xaf\x27\x1c": "is a 7z archive",
    b"Rar!\x1a\x07": "is a RAR archive",
    b"MSCF\0\0\0\0": "is a cabinet archive",
    b"\x78\x9f\x3e\x22": "is in Outlook's TNEF format",
    b"\xe4\x52\x5c\x7b\x8c\xd8": "is a OneNote file",
}
_PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|II\*\0|MM\0\*|RIFF....WEBP|....ftypavif|\0\0\x01\0.\0", re.S
)
_SVG = re.compile(rb"(\xef\xbb\xbf)?\s*+(<[?!].{0,2000}?)?<svg[\s>]", re.I | re.S)
_PAGE_TYPES = ("text/html", "application/xhtml+xml", "image/svg+xml")
_PAGE_ENDINGS = ("htm", "html", "shtm", "shtml", "xhtm", "xhtml", "xht", "hta", "svg")
_SIGNATURE = re.compile(r"application/(x-)?(pgp|pkcs7)-signature")
_ENCRYPTED = re.compile(r"application/((x-)?pkcs7-mime|pgp-encrypted)")
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x19]")
_MEDIA = {"image": "a picture of a kind that is not read", "audio": "a recording", "video": "a video"}
_SNIFFED_BYTES = 4096


def _find_ending(name: str) -> str:
    """Return the ending that Windows goes by: it drops dots and spaces at the end of a name."""
    _, dot, ending = name.rstrip(". \xa0").lower().rpartition(".")
    return ending if dot else ""


def classify_runnable(name: str, data: bytes) -> Runnable | None:
    """Return as what the file would run when it is opened, or None."""
    by_name = _BY_ENDING.get(_find_ending(name))
    by_content = next((kind for kind, magic in _BY_CONTENT if magic.match(data)), None)
    # Logos and reports are often named after a site, as in `shop.com`.
    if _find_ending(name) == "com" and not by_content and (is_picture(data) or is_text(data)):
        return None
    return by_name if by_content in (None, "source") and by_name else by_content


def is_picture(data: bytes) -> bool:
    """Return whether it begins as a picture that can be searched for QR codes."""
    return bool(_PICTURE.match(data))


def is_called_page(name: str, declared_type: str, data: bytes) -> bool:
    """Return whether a browser would open it, for its name, its type, or because it is SVG."""
    return declared_type in _PAGE_TYPES or _find_ending(name) in _PAGE_ENDINGS or bool(_SVG.match(data))


def is_text(data: bytes) -> bool:
    """Return whether it begins as text does."""
    return data.startswith((b"\xff\xfe", b"\xfe\xff")) or not _CONTROL_BYTE.search(data, 0, _SNIFFED_BYTES)


def is_signature(name: str, declared_type: str) -> bool:
    """Return whether it is a signature that no program would open as anything else."""
    return bool(_SIGNATURE.match(declared_type)) and _find_ending(name) in ("", "p7s", "asc", "sig")


def describe_closed(data: bytes, declared_type: str) -> str | None:
    """Say which format it is in, if that is one that hides its content from us."""
    if _ENCRYPTED.match(declared_type) or data.startswith(b"-----BEGIN PGP MESSAGE"):
        return "is encrypted, or signed in a form that is not opened"
    return next((problem for magic, problem in _CLOSED.items() if data.startswith(magic)), None)


def describe_unknown(declared_type: str) -> str:
    """Say what a file is that no reader knows."""
    return f"is {_MEDIA.get(declared_type.partition('/')[0], 'a kind of file that is not read')}"

"""The text, links, macros and embedded files of Word, Excel, PowerPoint and OpenDocument files."""

import html
import io
import re
import zipfile

import webencodings

from threatsift.errors import InputError
from threatsift.inputs.mail.documents import Extract

MAX_MEMBERS, MAX_UNPACKED_BYTES = 20_000, 256 << 20
COMPOUND_MAGIC = b"\xd0\xcf\x11\xe0"
_MARKUP = re.compile(r"\.(xml|rels|vml|rdf)$", re.I)
# Properties, themes and fonts are never shown, and name the URLs of their schemas and templates.
_NOT_SHOWN = re.compile(
    r"^(docProps/(app|core|custom)\.xml|(docProps|Thumbnails)/thumbnail\.(jpe?g|png|[ew]mf)|customXml/item\w+\.xml"
    r"|meta\.xml|mimetype|layout-cache)$|/(printerSettings\d+\.bin|\w+\.(odttf|fntdata))$"
)
_MACROS = re.compile(r"vbaProject\.bin$|/macrosheets/|^(Basic|Scripts)/.*(?<!-lc)(?<!-lb)\.\w+$", re.I)
# The URLs of namespaces stand in other attributes, so they are not taken for links.
_TARGET = re.compile(r"""\s(?:Target|(?:\w+:)?href)\s*+=\s*+(?:"([^"<]*+)"|'([^'<]*+)')""")
# Office fetches a template, an object or a frame of this kind when the document is opened, and may run it.
_FETCHED = re.compile(
    r"""<Relationship\s(?=[^<>]*?/(?:attachedTemplate|oleObject|frame|subDocument)["'])[^<>]*?Target=["'](?:mhtml:|https?:)"""
)
_DDE = re.compile(r"^\s*+DDE(?:AUTO)?\s++\S*?\b(?:cmd|powershell|mshta|msiexec|\w+\.exe)\b", re.I | re.M)
_BREAK = re.compile(r"<(?:/(?:\w+:)?(?:p|si|c|f|h|table-cell)|(?:\w+:)?(?:br|tab|fldChar)\b[^<>]*+)>")
_FIELD = re.compile(r"""<[^<>]*?\s(?:w:instr|table:formula)="([^"<]*+)"[^<>]*+>""")
_TAG = re.compile(r"<[^<>]*+>")
_WIDE_TEXT, _NARROW_TEXT = re.compile(rb"(?:[ -~]\0){12,}"), re.compile(rb"[ -~]{12,}")
_SCHEMA_URL = re.compile(r"https?://(schemas\.[\w.]+|purl\.org|www\.w3\.org|ns\.adobe\.com)/\S*")


def read_office(data: bytes) -> Extract:
    """Read a document that is a zip archive of XML files."""
    extract, texts = Extract(), []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if len(members) > MAX_MEMBERS:
            raise InputError(f"has more than {MAX_MEMBERS:,} parts")
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise InputError(f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")
        for member in members:
            name = member.filename
            if not member.file_size or _NOT_SHOWN.search(name):
                continue
            if _MACROS.search(name):
                extract.has_macros = True
            elif _MARKUP.search(name):
                markup: str = webencodings.decode(archive.read(member), "utf-8")[0]
                extract.urls += [html.unescape("".join(target)) for target in _TARGET.findall(markup)]
                texts.append(_strip_tags(markup))
                runs_command = "ppaction://program" in markup or ("DDE" in texts[-1] and _DDE.search(texts[-1]))
                extract.has_macros |= bool(runs_command)
                if "<ddeLink" in markup or (name.endswith(".rels") and _FETCHED.search(markup)):
                    extract.unread = "loads a template or an object from elsewhere when it is opened"
            else:
                extract.files.append((name, archive.read(member)))
    extract.text = "\n".join(texts)
    return extract


def _strip_tags(markup: str) -> str:
    """Return the text, with the instructions of fields. One URL may be spread over many runs of a paragraph."""
    if "w:instr=" in markup or "table:formula=" in markup:
        markup = _FIELD.sub(r" \1 ", markup)
    return html.unescape(_TAG.sub("", _BREAK.sub("\n", markup)))


def read_old_office(data: bytes) -> Extract:
    """Find the macros and the readable text of a file of Office 97 to 2003. Its pictures and objects stay unread."""
    import olefile

    with olefile.OleFileIO(io.BytesIO(data)) as file:
        paths = file.listdir()
        if ["EncryptedPackage"] in paths:
            raise InputError("is an Office document that needs a password")
        content = b"\0\0".join(file.openstream(path).read() for path in paths)
    texts = [run.decode("utf-16-le") for run in _WIDE_TEXT.findall(content)]
    texts += [run.decode() for run in _NARROW_TEXT.findall(content)]
    return Extract(
        text=_SCHEMA_URL.sub("", "\n".join(texts)),
        has_macros=any(path[-1].upper() == "_VBA_PROJECT" for path in paths),
        unread="is in Office's old format, of which only the text is read",
    )

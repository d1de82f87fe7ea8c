"""Going through a message's parts, to gather its text, links and files and to name what cannot be read."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import unquote

from threatsift._util.markup import MAX_TAGS, find_excess
from threatsift.errors import InputError, UnknownFormatError
from threatsift.inputs.mail import archives, file_kinds, links
from threatsift.inputs.mail.documents import Extract, calendars, office, outlook, pdf, pictures, rtf
from threatsift.inputs.mail.limits import LIMITS, Budget, LimitError, check_depth
from threatsift.inputs.mail.links import LinkTarget
from threatsift.inputs.mail.mime import STRAY_LINE_DEFECT, MimePart, decode_words, parse_message
from threatsift.inputs.mail.recognising import is_message, is_outlook_message, is_saved_page
from threatsift.inputs.mail.saved_pages import PAGE_TYPES, is_styling_or_script
from threatsift.inputs.mail.senders import find_addresses, read_quoted_headers, read_sender
from threatsift.inputs.pages.bodies import decode_body
from threatsift.inputs.pages.saved import is_page
from threatsift.inputs.streams import HEAD_BYTES
from threatsift.records.mail import Attachment, Link, Mail, Unread
from threatsift.records.pages import Page

# How much of each body or document is kept as the message's wording, and of all together.
_TEXT_OF_PART, _TEXT_OF_MESSAGE = 20_000, 60_000
_WHOLE_MESSAGE = "the message"


def read_message(data: bytes, place: str) -> Mail:
    """Read a message in MIME or in Outlook's format, with all that is nested in it."""
    budget = Budget()
    if data.startswith(office.COMPOUND_MAGIC):
        data = budget.run_parser(outlook.convert_to_mime, data)
    return replace(_Collector(budget, "").collect(parse_message(data, budget)), place=place)


class _Collector:
    """Gathers one message. Each message that it encloses gets a collector of its own, on the same budget."""

    def __init__(self, budget: Budget, place: str) -> None:
        self._budget, self._place = budget, place
        self._texts: list[str] = []
        self._links: dict[tuple[str, str], Link] = {}
        self._written_to: dict[str, None] = {}
        self._picture_hosts: dict[str, None] = {}
        # By their digests and names, since the same bytes may run under one name and not under another.
        self._attachments: dict[tuple[str, str], Attachment] = {}
        self._unread: dict[Unread, None] = {}
        self._enclosed: list[Mail] = []

    def collect(self, message: MimePart) -> Mail:
        """Read all parts, and return the message."""
        self._add_part(message, is_first=True)
        with self._note_failure(self._place):
            self._add_links(links.find_in_text(message.stray_text), self._name_part("body"))
        mail = Mail(
            self._place,
            decode_words(message.get("subject", "")),
            read_sender(message),
            message.date,
            "\n".join(self._texts)[:_TEXT_OF_MESSAGE],
            tuple(self._links.values()),
            tuple(self._written_to),
            tuple(self._picture_hosts),
            tuple(self._attachments.values()),
            tuple(self._unread),
            (Unread(self._place or _WHOLE_MESSAGE, STRAY_LINE_DEFECT),) if message.stray_text else (),
        )
        if not self._enclosed and (quoted := read_quoted_headers(mail.sender, mail.title, mail.text)):
            original = replace(mail, sender=quoted.sender, title=quoted.title, text=quoted.text)
            self._enclosed.append(replace(original, unread=(), ambiguous=(), is_quoted=True))
        return replace(mail, enclosed=tuple(self._enclosed))

    def _add_part(self, part: MimePart, is_first: bool) -> None:
        """Add a part of the MIME tree. The first is shown as the body even if it has a file name."""
        kind, name = part.get_content_type(), part.file_name
        place = self._place
        if kind == "message/rfc822" and part.is_multipart():
            for inner in part.children:
                self._add_enclosed(inner, self._name_part(name or "forwarded message"))
        elif part.is_multipart():
            for position, child in enumerate(part.children):
                self._add_part(child, kind == "multipart/alternative" or (is_first and position == 0))
        else:
            is_shown = part.get_content_disposition() != "attachment" and (is_first or not name)
            is_body = is_shown and kind.startswith(("text/plain", "text/html", "multipart/"))
            if is_body:
                place = self._name_part("body")
                with self._note_failure(place):
                    self._add_body(part, place)
            if not is_body or name:
                place = self._name_part(_name_file(part))
                with self._note_failure(place):
                    self._add_file(part.decode_bytes(), place, part.depth, kind, part.get("content-type", ""))
        if kind in ("message/partial", "message/external-body"):
            self._note_unread(place, "has content that is kept in another message or on a server")
        if defect := part.find_defect():
            self._note_unread(place, defect)

    def _add_enclosed(self, message: MimePart, place: str) -> None:
        self._enclosed.append(_Collector(self._budget, place).collect(message))

    def _add_body(self, part: MimePart, place: str) -> None:
        text = part.decode_text()
        if part.get_content_type() != "text/plain":
            self._add_html(text, place, part.depth)
        elif re.search(r'delsp="?yes', part.get("content-type", ""), re.I):
            self._add_text(re.sub(r" \r?\n", "", text), place)  # flowed text may break a line inside a link
        else:
            self._add_text(text, place)
        if links.may_draw_code(text):
            self._note_unread(place, "draws a picture out of characters or cells, which may be a QR code")
        for name, content in archives.find_uuencoded(text):
            self._budget.spend("parts")
            self._add_inner_file(content, self._name_part(name), part.depth)

    def _add_file(self, data: bytes, place: str, depth: int, kind: str = "", content_type: str = "") -> None:
        """Add an attached or embedded file. `kind` is the type that it declares, and `content_type` that header."""
        check_depth(depth)
        runs_as = file_kinds.classify_runnable(place, data)
        key = (hashlib.sha256(data).hexdigest(), place.rpartition(".")[2])
        if key in self._attachments or not (data.strip() or runs_as):
            return
        attachment = self._attachments[key] = Attachment(place, key[0], runs_as, file_kinds.is_picture(data))
        if problem := file_kinds.describe_closed(data, kind):
            raise InputError(problem)
        head, is_archive = data[:HEAD_BYTES], archives.is_archive(data, place)
        parser = _choose_parser(data, place)
        is_packed = parser or is_archive or is_message(head)
        # A file can be both: a browser opens a picture that is named as a page.
        is_a_page = file_kinds.is_called_page(place, kind, head) or (not is_packed and is_page(head, ""))
        if is_a_page:
            self._add_page(key, decode_body(data, content_type), depth)
        if parser:
            self._add_extract(self._budget.run_parser(parser, data), key, depth)
        elif data.startswith(office.COMPOUND_MAGIC):
            converted = self._budget.run_parser(outlook.convert_to_mime, data)
            self._add_enclosed(parse_message(converted, self._budget, depth + 1), place)
        elif is_archive:
            self._add_archive(data, key, depth)
        elif is_message(head) and not is_a_page:
            self._add_mime_file(data, key, depth)
        elif file_kinds.is_text(data) and not is_a_page:
            text = decode_body(data, content_type)
            self._add_extract(
                calendars.read_calendar(text) if calendars.is_calendar(text) else Extract(text), key, depth
            )
        elif not (is_a_page or attachment.runs_as or file_kinds.is_signature(place, kind)):
            raise InputError(file_kinds.describe_unknown(kind))

    def _add_page(self, key: tuple[str, str], html: str, depth: int) -> None:
        """Add a page without an address: the sender could write any, and a brand's own would clear the page."""
        attachment = self._attachments[key]
        self._check_html(html)
        self._attachments[key] = attachment._replace(page=Page(attachment.part, html))
        self._add_html(html, attachment.part, depth, is_checked=True)

    def _add_mime_file(self, data: bytes, key: tuple[str, str], depth: int) -> None:
        """Add a file that is written as MIME, which is a message or a saved page."""
        place, message = self._attachments[key].part, parse_message(data, self._budget, depth + 1)
        if not is_saved_page(data[:HEAD_BYTES], place):
            self._add_enclosed(message, place)
            return
        for part in message.walk():
            kind = part.get_content_type()
            if kind in PAGE_TYPES:
                self._add_file(part.decode_bytes(), place, depth + 1, "text/html", part.get("content-type", ""))
            elif not (part.is_multipart() or is_styling_or_script(kind)):
                # Word opens such a file too, and keeps a document's macros in one of these parts.
                self._add_inner_file(part.decode_bytes(), _join_places(place, _name_file(part)), depth, kind)
        if defect := message.find_defect():
            raise InputError(defect)

    def _add_archive(self, data: bytes, key: tuple[str, str], depth: int) -> None:
        place = self._attachments[key].part
        try:
            for name, content in archives.unpack_files(data, self._budget):
                inner = _join_places(place, name or re.sub(r"\.\w+$", "", place.rpartition("!")[2]))
                if isinstance(content, InputError):
                    self._add_file(b"", inner, depth + 1)  # an encrypted archive still shows the names of its programs
                    self._note_unread(inner, str(content))
                else:
                    self._add_inner_file(content, inner, depth)
        except UnknownFormatError:
            self._add_extract(self._budget.run_parser(office.read_office, data), key, depth)

    def _add_inner_file(self, data: bytes, place: str, depth: int, kind: str = "") -> None:
        """Add a file from inside another. Only a limit keeps the files after it from being read."""
        try:
            self._add_file(data, place, depth + 1, kind)
        except LimitError:
            raise
        except InputError as error:
            self._note_unread(place, str(error))

    def _add_extract(self, extract: Extract, key: tuple[str, str], depth: int) -> None:
        place = self._attachments[key].part
        if extract.has_macros:
            self._attachments[key] = self._attachments[key]._replace(runs_as="macro")
        if extract.unread:
            self._note_unread(place, extract.unread)
        for code in extract.codes:
            written = [code.strip(), *(target.written for target in links.find_in_text(code))]
            self._add_links((LinkTarget(each, form="qr code") for each in written), place)
        self._add_links((LinkTarget(url) for url in extract.urls if re.match(r"\s*(\w+:|//|\\\\|www\.)", url)), place)
        self._add_text(extract.text, place)
        for name, content in extract.files:
            self._budget.spend("parts")
            self._budget.spend("unpacked bytes", len(content))
            self._add_inner_file(content, _join_places(place, decode_words(name[-200:])), depth)

    def _add_text(self, text: str, place: str) -> None:
        self._keep_wording(text)
        self._add_links(links.find_in_text(text), place)

    def _keep_wording(self, text: str) -> None:
        lines = (" ".join(line.split()) for line in text[: _TEXT_OF_PART * 20].splitlines())
        self._texts.append("\n".join(filter(None, lines))[:_TEXT_OF_PART])

    def _add_html(self, html: str, place: str, depth: int, is_checked: bool = False) -> None:
        if not is_checked:
            self._check_html(html)
        self._add_markup(html, place, depth)
        if conditional := links.reveal_conditionals(html):
            self._check_html(conditional)
            self._add_markup(conditional, place, depth, has_wording=False)

    def _add_markup(self, html: str, place: str, depth: int, has_wording: bool = True) -> None:
        markup = links.read_markup(html, most_targets=LIMITS["written links"][0] + 1)
        if has_wording:
            self._keep_wording(markup.text)
        self._add_links(markup.targets, place, markup.base)
        for source in dict.fromkeys(markup.pictures):
            if host := re.match(r"\s*https?://([\w.-]{1,253})", source, re.I):
                self._picture_hosts[host[1].lower()] = None
        for written in dict.fromkeys([*markup.pictures, *(target.written for target in markup.targets)]):
            if inline := links.decode_data_url(written):
                self._budget.spend("parts")
                self._add_inner_file(inline[1], _join_places(place, "inline file"), depth, inline[0])

    def _check_html(self, html: str) -> None:
        # One page past its own limit leaves room for the others.
        self._budget.spend("tags", min(html.count("<"), MAX_TAGS))
        if problem := find_excess(html):
            raise InputError(f"is {problem}")

    def _add_links(self, targets: Iterable[LinkTarget], place: str, base: str = "") -> None:
        for target in targets:
            self._budget.spend("written links")
            if problem := links.explain_unfollowed(target, base):
                self._note_unread(place, problem)
            if target.written.lstrip()[:7].lower() == "mailto:":
                self._written_to.update(dict.fromkeys(find_addresses(unquote(target.written[7:500].partition("?")[0]))))
            elif (link := links.resolve_link(target, place, base)) and (link.url, link.text) not in self._links:
                self._budget.spend("links")
                self._links[link.url, link.text] = link

    def _name_part(self, name: str) -> str:
        return _join_places(self._place, name)

    @contextmanager
    def _note_failure(self, place: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._note_unread(place, str(error))

    def _note_unread(self, place: str, problem: str) -> None:
        """Record an unread part. The advice of the archives' readers is for files on disk, and is dropped."""
        problem = re.sub(r"^too large \((.*)\)", r"is \1", problem).removesuffix("; unpack it first")
        problem = problem.removeprefix("the zip archive ").removeprefix("the tar archive ")
        self._unread[Unread(place or _WHOLE_MESSAGE, problem)] = None


def _choose_parser(data: bytes, place: str) -> Callable[[bytes], Extract] | None:
    """Return the reader for a picture, or for a document that is no archive."""
    if archives.is_called_zip(data, place):
        return None
    if data.startswith(office.COMPOUND_MAGIC):
        return None if is_outlook_message(data, place) else office.read_old_office
    if file_kinds.is_picture(data) and not (pdf.is_pdf(data) and place.lower().endswith(".pdf")):
        return pictures.read_picture
    if data.startswith(rtf.RTF_MAGIC):
        return rtf.read_rtf
    is_wrapped = archives.is_archive(data, place) or is_message(data[:HEAD_BYTES])
    return pdf.read_pdf if pdf.is_pdf(data) and (not is_wrapped or place.lower().endswith(".pdf")) else None


def _name_file(part: MimePart) -> str:
    return part.file_name or f"unnamed {part.get_content_type()[:60]}"


def _join_places(outer: str, name: str) -> str:
    return f"{outer}!{name}"[-600:] if outer else name

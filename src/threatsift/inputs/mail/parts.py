"""Sorting a message's parts into pages, links, and what nothing judges."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from threatsift.errors import InputError, UnknownFormatError
from threatsift.inputs.mail import archives, links
from threatsift.inputs.mail.mime import Budget, LimitError, Part, parsed
from threatsift.inputs.mail.recognising import is_message, is_saved_page
from threatsift.inputs.pages.bodies import decoded
from threatsift.inputs.pages.limits import MAX_TAGS, excess
from threatsift.inputs.pages.saved import is_page
from threatsift.inputs.streams import HEAD_BYTES
from threatsift.records.batches import Link, Mail, Page

MAX_LINKS = 5000
# With those that are repeated or lead nowhere, which take as long to read.
MAX_WRITTEN_LINKS = 100_000
_PAGE_TYPES = ("text/html", "application/xhtml+xml", "image/svg+xml")
_PAGE_NAME = re.compile(r"\.([sx]?html?|xht|hta|svg)[. ]*$", re.I)
_TEXT_NAME = re.compile(r"\.(txt|ics|vcf|url|webloc)$", re.I)
_SVG = re.compile(rb"(\xef\xbb\xbf)?\s*+(<[?!].{0,2000}?)?<svg[\s>]", re.I | re.S)
_SIGNATURE = re.compile(r"application/(x-)?(pgp|pkcs7)-signature")
_ENCRYPTED = re.compile(r"application/((x-)?pkcs7-mime|pgp-encrypted)")
# These may hold pages, and are not opened.
_CLOSED = {
    b"7z\xbc\xaf\x27\x1c": "is a 7z archive",
    b"Rar!\x1a\x07": "is a RAR archive",
    b"\x78\x9f\x3e\x22": "is in Outlook's TNEF format",
}
_KINDS = {"image": "a picture", "audio": "a recording", "video": "a video"}


def read_message(data: bytes, subject: str, may_be_cut: bool = True) -> tuple[Mail, list[str]]:
    """The message, and what should have been readable in it and was not."""
    contents = _Contents(may_be_cut)
    message = contents.add_message(data, "", 0)
    mail = Mail(
        subject, message.text_of("subject"), message.text_of("from"), message.text_of("message-id"), message.date,
        tuple(contents.pages.values()), tuple(contents.links.values()), tuple(contents.unjudged), tuple(contents.pages),
    )  # fmt: skip
    return mail, contents.damage


def pages_in(message: Part) -> Iterator[Part]:
    """The documents of a saved page: the page itself, and then its frames."""
    for part in message.children:
        yield from pages_in(part)
    if message.get_content_type() in _PAGE_TYPES[:2]:
        yield message


class _Contents:
    def __init__(self, may_be_cut: bool) -> None:
        self._may_be_cut = may_be_cut
        # By the SHA-256 of their bytes.
        self.pages: dict[str, Page] = {}
        self.links: dict[tuple[str, str], Link] = {}
        self.unjudged: list[tuple[str, str]] = []
        self.damage: list[str] = []
        self._budget, self._written_links = Budget(), 0

    def add_message(self, data: bytes, place: str, depth: int) -> Part:
        message, problem = parsed(data, self._budget, depth)
        if problem:
            self._unreadable(place or "the message", problem)
        self._add_part(message, place, True)
        return message

    def _add_part(self, part: Part, place: str, leads: bool) -> None:
        """A part that `leads` is shown as the body even if it has a file name."""
        kind, name = part.get_content_type(), part.file_name
        if part.is_cut and self._may_be_cut:
            self._unreadable(place or "the message", "is cut short")
        if part.is_multipart():
            is_forwarded = kind == "message/rfc822"
            inner = _within(place, name or "forwarded message") if is_forwarded else place
            for at, child in enumerate(part.children):
                self._add_part(child, inner, is_forwarded or kind == "multipart/alternative" or (leads and not at))
            return
        is_shown = part.get_content_disposition() != "attachment" and (leads or not name)
        is_body = is_shown and kind in ("text/plain", "text/html")
        place = _within(place, "body" if is_body else name or f"unnamed {kind[:60]}")
        try:
            if is_body:
                self._add_body(part, place)
            elif kind.startswith("multipart/"):
                self._unreadable(place, "lacks the boundary between its parts")
                self._add_links(links.in_text(decoded(part.content), place))
            else:
                self._add_file(part.content, place, kind, part.get("content-type", ""), part.depth)
        except InputError as error:
            self._unreadable(place, str(error))

    def _add_body(self, part: Part, place: str) -> None:
        text = decoded(part.content, part.get("content-type"))
        if part.get_content_type() == "text/html":
            self._add_links(links.in_html(self._checked(text), place))
        else:
            # Flowed text may break a line in the middle of a link.
            is_flowed = re.search(r'delsp="?yes', part.get("content-type", ""), re.I)
            self._add_links(links.in_text(re.sub(r" \r?\n", "", text) if is_flowed else text, place))

    def _add_file(self, data: bytes, place: str, kind: str, content_type: str, depth: int) -> None:
        """The sender chooses the name and the type, so either they or the content can show that it is a page."""
        head = data[:HEAD_BYTES]
        self._budget.spend(depth)
        is_called_page = kind in _PAGE_TYPES or bool(_PAGE_NAME.search(place))
        if not data.strip() or (_SIGNATURE.match(kind) and not is_called_page):
            return
        if not is_called_page and is_message(head):
            if is_saved_page(head, place):
                self._add_saved_page(data, place, depth + 1)
            else:
                self.add_message(data, place, depth + 1)
        elif is_called_page or _SVG.match(head) or (not archives.is_archive(data) and is_page(head, "")):
            self._add_page(data, place, content_type)
        elif archives.is_archive(data):
            self._add_archive(data, place, depth + 1)
        elif problem := next((said for magic, said in _CLOSED.items() if data.startswith(magic)), None):
            raise InputError(problem)
        elif _ENCRYPTED.match(kind):
            raise InputError("is encrypted, or signed in a form that is not opened")
        elif kind.startswith("text/") or _TEXT_NAME.search(place):
            # Calendars and cards fold their long lines, and escape their line ends.
            text = decoded(data, content_type)
            text = re.sub(r"\r?\n[ \t]", "", text).replace("\\n", "\n") if text.startswith("BEGIN:V") else text
            self._add_links(links.in_text(text, place))
        else:
            self.unjudged.append((place, _described(data, kind)))

    def _add_page(self, data: bytes, place: str, content_type: str) -> None:
        html = self._checked(decoded(data, content_type))
        self.pages.setdefault(hashlib.sha256(data).hexdigest(), Page(place, html))
        self._add_links(links.in_html(html, place))

    def _add_saved_page(self, data: bytes, place: str, depth: int) -> None:
        """Its address is not passed on: the sender wrote it, and a brand's own would clear the page."""
        message, problem = parsed(data, self._budget, depth)
        for part in pages_in(message):
            self._add_page(part.content, place, part.get("content-type", ""))
        if problem:
            raise InputError(problem)

    def _add_archive(self, data: bytes, place: str, depth: int) -> None:
        with suppress(UnknownFormatError):  # an Office document is a zip archive too
            for name, content in archives.files_in(data, self._budget):
                inner = _within(place, name or re.sub(r"\.\w+$", "", place.rpartition("!")[2]))
                try:
                    if isinstance(content, InputError):
                        raise content
                    self._add_file(content, inner, "", "", depth)
                except LimitError:
                    raise
                except InputError as error:
                    self._unreadable(inner, str(error))
            return
        self.unjudged.append((place, "is an Office document"))

    def _checked(self, html: str) -> str:
        self._budget.spend(tags=min(html.count("<"), MAX_TAGS))  # one page past its own limit leaves room for others
        if problem := excess(html):
            raise InputError(f"is {problem}")
        return html

    def _add_links(self, found: Iterable[Link | None]) -> None:
        for link in found:
            self._written_links += 1
            if self._written_links > MAX_WRITTEN_LINKS:
                raise LimitError(f"has more than {MAX_WRITTEN_LINKS:,} links, counting repeats")
            if link:
                self.links.setdefault((link.url, link.text), link)
            if len(self.links) > MAX_LINKS:
                self.links.popitem()
                raise LimitError(f"has more than {MAX_LINKS:,} links")

    def _unreadable(self, place: str, problem: str) -> None:
        problem = re.sub(r"^too large \((.*)\)", r"is \1", problem).removesuffix("; unpack it first")
        problem = problem.removeprefix("the zip archive ").removeprefix("the tar archive ")
        if (place, problem) not in self.unjudged:
            self.unjudged.append((place, problem))
            self.damage.append(f"{place} {problem}")


def _within(place: str, name: str) -> str:
    return f"{place}!{name}"[-600:] if place else name


def _described(data: bytes, kind: str) -> str:
    if data.startswith(b"%PDF"):
        return "is a PDF"
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        return "is an Office document or Outlook message"
    return f"is {'a program' if data.startswith(b'MZ') else _KINDS.get(kind.partition('/')[0], 'another kind of file')}"

"""Who sent a message, by its headers or by those that a forwarded message quotes in its body."""

import re
from typing import NamedTuple

from threatsift.inputs.mail.mime import MimePart, decode_words
from threatsift.inputs.mail.trace import read_trace
from threatsift.records.mail import Sender

_MOST_ADDRESSES = 50
# Quoted names, comments and encoded words are only shown, so an address in them is not the one that is answered.
_ONLY_SHOWN = re.compile(r'"(?:[^"\\]|\\.)*+"(?!@)|\([^()]*+\)|=\?[^?\s]++\?[bq]\?[^?]*+\?=', re.I)
_ADDRESS = re.compile(r"""(?<![^\s<>()\[\],;:])("[^"]{1,64}"|[^\s<>()\[\],;:@]{1,128})@([\w-][\w.-]{0,252})""")
_ANGLED = re.compile(r"<([^<>]*+)>")
# How forwarders rewrite the return path: by the Sender Rewriting Scheme, and as Gmail does.
_REWRITTEN = re.compile(r"^srs[01][=+-]|\+srs=|\+caf_=")
_FORWARDERS_HEADERS = ("resent-from", "x-forwarded-to", "x-forwarded-for")
_FORWARD_PREFIX = re.compile(r"(?:\[[^\]]{0,40}\]\s*)*(?:fwd?|wg|tr|rv|enc|i|vs|vb|pd|doorst|转发|転送)\s?[:：]", re.I)
_REPLY_PREFIX = re.compile(r"(?:\[[^\]]{0,40}\]\s*)*(?:re|aw|sv|antw|odp|回复)\s?[:：]", re.I)
_QUOTED_HEADERS = re.compile(
    r"^[>* ]*+(?:from|von|de|da|van|från|fra|od|от|发件人|差出人)\s?[:：]\**\s?(?P<sender>.{0,300}@.{1,300})\n"
    r"(?:.{0,600}\n){0,6}?"
    r"[>* ]*+(?:subject|betreff|objet|asunto|assunto|oggetto|onderwerp|ämne|emne|temat|тема|主题|件名)"
    r"\s?[:：]\**(?P<title>.*)",
    re.I | re.M,
)


class Quoted(NamedTuple):
    """A message that another quotes in its body."""

    sender: Sender
    title: str
    text: str


def find_addresses(header: str) -> list[str]:
    """Return the addresses in a header, in lower case."""
    found = _ADDRESS.findall(_ONLY_SHOWN.sub(" ", header))[:_MOST_ADDRESSES]
    return list(dict.fromkeys(f"{user}@{domain.rstrip('.')}".lower() for user, domain in found))


def read_sender(message: MimePart) -> Sender:
    """Read a message's sender, and what the servers on its way recorded."""
    name, address, is_malformed = _split_sender(message.get("from", ""))
    trace = read_trace(message.fields)
    return_path = _find_first(message.get("return-path", ""))
    list_address = _find_first(message.get("list-post", "") or message.get("mailing-list", ""))
    if not list_address and "list-id" in message and message.get("precedence", "").lower() == "list":
        list_address = _find_first(message.get("sender", "")) or return_path
    is_rewritten = bool(_REWRITTEN.search(return_path)) or any(header in message for header in _FORWARDERS_HEADERS)
    return Sender(
        written=decode_words(message.get("from", "")),
        name=name,
        address=address,
        is_malformed=is_malformed or sum(header == "from" for header, _ in message.fields) > 1,
        reply_to=tuple(find_addresses(message.get("reply-to", ""))),
        return_path=return_path,
        message_id=decode_words(message.get("message-id", "")),
        authentication=trace.authentication,
        relays=trace.relays,
        list_address=list_address,
        is_forwarded=is_rewritten or trace.authentication.arc == "pass",
        recipients=_find_recipients(f"{message.get('to', '')},{message.get('cc', '')}"),
    )


def _find_recipients(headers: str) -> tuple[str, ...] | None:
    """Return no address for an empty group, as in `undisclosed-recipients:;`, and None if it is only unknown."""
    addresses = tuple(find_addresses(headers))
    return addresses if addresses or re.search(r":\s*;|undisclosed", headers, re.I) else None


def read_quoted_headers(sender: Sender, title: str, text: str) -> Quoted | None:
    """Return the message that is forwarded in this body: under a subject that says so, or from a colleague."""
    domains = {each.rpartition("@")[2] for each in sender.recipients or ()}
    is_announced = bool(_FORWARD_PREFIX.match(title))
    is_from_colleague = domains == {sender.address.rpartition("@")[2]} and sender.authentication.dmarc != "fail"
    found = _QUOTED_HEADERS.search(text) if is_announced or is_from_colleague else None
    # A reply quotes a message too, and keeps its subject.
    if not found or (not is_announced and (_REPLY_PREFIX.match(title) or found["title"].strip() in title)):
        return None
    # Outlook writes `Name [mailto:address]`, and repeats an address as `<address<mailto:address>>`.
    written = re.sub(r"<mailto:[^<>]*>", "", found["sender"])
    written = re.sub(r"\[mailto:([^\]]*)\]", r"<\1>", written).strip()
    name, address, _ = _split_sender(written)
    return Quoted(Sender(written, name, address), found["title"].strip(), text[found.end() :]) if address else None


def _find_first(header: str) -> str:
    return next(iter(find_addresses(header)), "")


def _split_sender(header: str) -> tuple[str, str, bool]:
    """Return the display name and the address of a From header, and whether it is malformed.

    The standard library gives up on the malformed ones, which are those that matter here.
    """
    bare = _ONLY_SHOWN.sub(" ", header)
    angled = [address for inside in _ANGLED.findall(bare) for address in find_addresses(inside)]
    addresses, shown = angled or find_addresses(bare), decode_words(header)
    # A comma outside quotes starts another sender, whose missing address keeps some servers from checking DMARC.
    is_malformed = len(set(addresses)) > 1 or bool(addresses and re.search(r"[,;]", bare.rstrip(",; ")))
    if not addresses:
        addresses = find_addresses(re.sub(r'["()]', " ", shown))
        is_malformed = bool(addresses)
    address = addresses[-1] if addresses else ""
    written = list(re.finditer(re.escape(address), shown, re.I)) if address else []
    name = shown[: written[-1].start()] + shown[written[-1].end() :] if written else shown
    name = re.sub(r'<\s*>|["\\]', "", name).strip(" ,;'")
    return name[1:-1] if name[:1] + name[-1:] == "()" else name, address, is_malformed

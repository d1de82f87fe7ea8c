"""The traits by which triage joins messages into campaigns: two that share any one of them belong together.

Each is therefore something that only one sender would use. A shortener's host or a forged address is no such thing.
"""

import re
import zlib
from collections.abc import Iterator

from threatsift.detectors.mail.evidence import MailEvidence
from threatsift.detectors.mail.observables import observe_senders
from threatsift.detectors.mail.weighing import Assessment, Scale, rank_parts
from threatsift.records.mail import Attachment, Link, Mail

_MOST_PARTS = 3
# Links, addresses and words with a digit differ between the copies of one text.
_PERSONAL = re.compile(r"[@/\d]")
_WORD = re.compile(r"[^\W\d_]+")
_READ_CHARACTERS, _RUN_WORDS, _FEWEST_RUNS = 1500, 3, 5
# Two texts that share 90% of their runs of words meet in a band 19 times in 20, and with 30% once in 300 times.
_BANDS, _BAND_HASHES = 4, 6


def list_traits(deciding: Assessment, scale: Scale) -> list[str]:
    """Return the traits of a message that alerts, each as its kind, a space and its value."""
    evidence = deciding.evidence
    senders = [each for each in observe_senders(deciding.original) if each.kind == "email" and each.role != "claimed"]
    # A well-known service sends for all its users from one address.
    traits = [] if deciding.original.is_established else [f"sender {each.value}" for each in senders]
    for part in rank_parts(deciding.signs, scale)[:_MOST_PARTS]:
        traits.append(f"file {part.sha256}" if isinstance(part, Attachment) else f"link {_name_place(part, evidence)}")
    return list(dict.fromkeys([*traits, *(f"wording {band}" for band in _hash_wording(evidence.mail))]))


def _name_place(link: Link, evidence: MailEvidence) -> str:
    """Return the link's site if that is the sender's to fill, and else the one page on it."""
    place = evidence.places.get_link(link.url)
    if place.hides_target:
        return f"{place.host}/{place.rest.partition('#')[0]}"[:300]
    if place.is_known or place.is_bucket or place.is_on_ipfs or (place.is_anyones and not place.is_shared):
        return f"{place.host}/{re.split('[?#]', place.rest)[0]}"[:300]
    return place.host if place.is_shared else place.site


def _hash_wording(mail: Mail) -> Iterator[str]:
    """Yield hashes of the start of the text, of which nearly equal texts share one (Broder's MinHash, in bands)."""
    text = f"{mail.title}\n{mail.text[:_READ_CHARACTERS]}".lower()
    words = _WORD.findall(" ".join(word for word in text.split() if not _PERSONAL.search(word)))
    runs = {" ".join(words[start : start + _RUN_WORDS]) for start in range(len(words) - _RUN_WORDS + 1)}
    hashes = sorted(zlib.crc32(run.encode()) for run in runs)
    bands = [[value for value in hashes if value % _BANDS == band][:_BAND_HASHES] for band in range(_BANDS)]
    full = [band for band in bands if len(band) == _BAND_HASHES]
    # A short text must be the same throughout.
    for band in full or ([hashes] if len(hashes) >= _FEWEST_RUNS else []):
        yield f"{zlib.crc32(repr(band).encode()):08x}{band[0]:08x}"

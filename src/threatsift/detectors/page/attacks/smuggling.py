"""HTML smuggling: a page builds a file from its own text, so that no download passes a filter."""

import re
from collections.abc import Iterator
from math import inf

from threatsift.detectors.page.attacks.seen import Seen
from threatsift.detectors.page.evidence import PageEvidence

SAVES = re.compile(r"mssave(?:oropen)?blob|saveas\(|\.download ?=|[\"']download[\"']")
_UNASKED = re.compile(r"\.click\(\)|[\"']click[\"']\]\(|dispatchevent|mssave|saveas\(")
_RISKY_NAME = re.compile(r"[\w-]\.(?:exe|scr|msi|iso|img|vhdx?|lnk|hta|vbs|wsf|bat|cmd|ps1|jar|one|zip|rar|7z)[\"'`]")
_MOST_DROPPER_CODE = 20_000


def find_smuggled_file(seen: Seen) -> Iterator[PageEvidence]:
    """Find a program or archive that is saved unasked. An offline report may carry one too, amid far more code."""
    layers = seen.document.layers
    if not seen.is_short or not (layers.files or layers.unread):
        return
    is_saved = SAVES.search(seen.lowered) or " download=" in seen.document.markup
    if not (is_saved and _UNASKED.search(seen.lowered)):
        return
    if sum(len(word) for word in seen.code.split() if len(word) < 500) > _MOST_DROPPER_CODE:
        return
    if layers.files or _RISKY_NAME.search(seen.lowered):
        kind = layers.files[0] if layers.files else "a scrambled program or archive"
        yield PageEvidence(inf, f"a script builds {kind} from text in the page, and saves it", "smuggles a file")

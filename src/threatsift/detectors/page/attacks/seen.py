"""A page as the rules see it. What several of them need is worked out once, and only if one asks."""

import re
from dataclasses import dataclass
from functools import cached_property

from threatsift.detectors.page.parsing.document import ParsedPage
from threatsift.detectors.page.parsing.structure import Structure
from threatsift.detectors.page.scripts.layers import DECODERS
from threatsift.detectors.page.scripts.scrambling import has_obfuscators_names, is_scrambled
from threatsift.detectors.page.words import compile_any

# A lure says little, whereas an article about one says much.
_MOST_LURE_WORDS = 400
_SHORTEST_HIDDEN_CODE = 60
# Counters write their own script tag with `unescape`, and hide nothing.
_UNPACKS = re.compile(r"fromCharCode|\beval\b|\batob\b|unescape(?!\(.%3Cscript src)|\.decrypt\(|(?:\\x[0-9a-f]{2}){8}")


@dataclass
class Seen:
    """A parsed page, its structure and its number of words."""

    document: ParsedPage
    structure: Structure
    words: float

    @property
    def is_short(self) -> bool:
        return self.words <= _MOST_LURE_WORDS

    @property
    def text(self) -> str:
        return self.document.text

    @cached_property
    def code(self) -> str:
        """Its scripts, followed by all that was decoded from them."""
        return "\n".join(self.document.layers.code)

    @cached_property
    def lowered(self) -> str:
        return self.code.lower()

    @cached_property
    def decodes(self) -> bool:
        """Whether an encoded string is opened here, and not merely handed on."""
        return any(word in self.code for word in (*DECODERS, "eval(", "document.write", ".decrypt(", "\\x", '"data:'))

    @cached_property
    def is_obfuscated(self) -> bool:
        """Whether its scripts hide what they do."""
        layers, scripts = self.document.layers, self.document.code
        hides_code = any(len(text) > _SHORTEST_HIDDEN_CODE and "(" in text for text in layers.concealed)
        return (
            has_obfuscators_names(self.code)
            or (self.decodes and 4 * layers.unread > sum(map(len, scripts)))
            or (hides_code and any(word in self.code for word in ("eval(", "Function(", "document.write")))
            or any(map(is_scrambled, layers.code))
        )

    @property
    def may_unpack(self) -> bool:
        """Whether a script has the means to unpack code, even if no packed code was recognised."""
        return bool(_UNPACKS.search(self.code))

    def find_phrase(self, kind: str) -> str | None:
        """Return the first of the phrases of a kind in `words.toml` that its text has."""
        found = compile_any("phrases", kind).search(self.text)
        return found[0] if found else None

"""The readers of attached documents and pictures. Each takes the file's bytes, and returns an `Extract`.

All but `calendars` run in the child process of `_util.sandbox`, where they import their libraries.
"""

from dataclasses import dataclass, field


@dataclass
class Extract:
    """What a document holds."""

    text: str = ""
    urls: list[str] = field(default_factory=list)
    # What its QR codes say.
    codes: list[str] = field(default_factory=list)
    # The names and bytes of the files that it embeds.
    files: list[tuple[str, bytes]] = field(default_factory=list)
    has_macros: bool = False
    # Why it may hold more than this, as the rest of a sentence that names it.
    unread: str | None = None

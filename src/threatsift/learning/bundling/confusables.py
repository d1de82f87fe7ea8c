"""`python -m threatsift.learning.bundling.confusables FILE` rebuilds the bundled table of confusable characters.

FILE is Unicode's confusables.txt (Technical Standard #39), of which only what passes for ASCII is kept.
"""

import re
import sys
import unicodedata
from collections import defaultdict
from pathlib import Path

from threatsift._util.files import write_file_atomically
from threatsift.names.likeness import CONFUSABLES
from threatsift.names.lists import FOLDER

_CREDIT = """\
# Each line has a spelling in ASCII, and then the characters that pass for it. Derived from confusables.txt {version}
# of Unicode Technical Standard #39, copyright Unicode, Inc., under the terms at unicode.org/terms_of_use.html.
"""
# As in LATIN SMALL LETTER B WITH HOOK or LATIN LETTER SMALL CAPITAL A, many of which Unicode's table leaves out.
_NAMED_AFTER = re.compile(r"LATIN (?:SMALL )?LETTER (?:SMALL CAPITAL |SCRIPT |DOTLESS |TURNED )?([A-Z])(?: WITH .*)?")


def rebuild_confusables(text: str) -> None:
    """Write the bundled table from the text of Unicode's."""
    prototypes = {
        chr(int(source, 16)): "".join(chr(int(code, 16)) for code in target.split())
        for source, target in re.findall(r"^(\w+) ;\t([\w ]+) ;", text, re.M)
    }
    by_spelling = defaultdict(list)
    for character in map(chr, range(0x80, 0x20000)):
        # Case, accents and styles are taken off a name before it is looked up.
        is_folded = unicodedata.normalize("NFKD", character).lower() == character
        if is_folded and character.isalnum() and (spelling := _find_spelling(character, prototypes)):
            by_spelling[spelling].append(character)
    version = re.findall(r"# Version: (\S+)", text)[0]
    lines = (f"{spelling} {' '.join(characters)}\n" for spelling, characters in sorted(by_spelling.items()))
    with write_file_atomically(FOLDER / CONFUSABLES) as draft:
        draft.write_text(_CREDIT.format(version=version) + "".join(lines), encoding="utf-8")


def _find_spelling(character: str, prototypes: dict[str, str]) -> str | None:
    """Return the ASCII that a character or its capital passes for, if there is any."""
    if named := _NAMED_AFTER.fullmatch(unicodedata.name(character, "")):
        return named[1].lower()
    for form in (character, character.upper()):
        prototype = unicodedata.normalize("NFKD", prototypes.get(form, form))
        letters = "".join(letter for letter in prototype if not unicodedata.combining(letter)).lower()
        if letters.isascii() and letters.isalnum():
            return letters
    return None


if __name__ == "__main__":
    rebuild_confusables(Path(sys.argv[1]).read_text(encoding="utf-8-sig"))

"""Making hostile text harmless where it is shown."""

import re

from threatsift._util.phrases import defang_host_in
from threatsift.records.findings import Finding
from threatsift.records.observables import of_url

_URL_START = re.compile(r"\b(?:h(tt|xx)p|ftp)(s?)://([^\s/]*)", re.I)
# A spreadsheet that splits at semicolons starts a cell after each, and may take it for a formula despite our quotes.
FORMULA = r"""(^|;)([\s"]*[=+@-])"""


def make_printable(text: str) -> str:
    """Spell out control, direction and other invisible characters, which a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def escape_cell(text: str) -> str:
    """Put `'` before anything in a cell that a spreadsheet could take for a formula."""
    return text if text == "-" else re.sub(FORMULA, r"\1'\2", make_printable(text))


def defang(text: str) -> str:
    """Make the text printable, and spell its URLs so that no terminal or ticket system turns them into links."""

    def break_url(url: re.Match[str]) -> str:
        return f"{'hxxp' if url[1] else 'fxp'}{url[2].lower()}://{url[3].replace('[.]', '.').replace('.', '[.]')}"

    return _URL_START.sub(break_url, make_printable(text))


def defang_peer(peer: str) -> str:
    """Defang a peer, which may be a name, a URL or an address."""
    return defang(defang_host_in(peer))


def defang_subject(finding: Finding) -> str:
    """Defang a finding's subject. Only its observables tell a site from a file with a dot in its name."""
    hosts = {each.value for each in of_url(finding.subject, "subject")[1:] if each.kind == "domain"}
    is_site = any(each.value in hosts for each in finding.observables) and finding.subject != finding.source
    return defang_peer(finding.subject) if is_site else defang(finding.subject)

"""The signs of malicious mail. `table` lists them, and the other modules each find those of one kind.

A missing header is never a sign, since exports and some servers leave any of them out. No sign is a share or an
average, so a sender cannot weaken one by adding harmless links or files.
"""

from threatsift.detectors.mail.evidence import MailEvidence
from threatsift.detectors.mail.signs.files import find_file_signs
from threatsift.detectors.mail.signs.links import find_link_signs
from threatsift.detectors.mail.signs.names import find_name_signs
from threatsift.detectors.mail.signs.sender import find_sender_signs
from threatsift.detectors.mail.signs.table import Sign
from threatsift.detectors.mail.signs.wording import find_wording_signs


def find_signs(evidence: MailEvidence) -> list[Sign]:
    """Return all signs in one message. Several links or files may each show the same one."""
    finders = (find_sender_signs, find_name_signs, find_link_signs, find_wording_signs, find_file_signs)
    return [sign for find in finders for sign in find(evidence)]

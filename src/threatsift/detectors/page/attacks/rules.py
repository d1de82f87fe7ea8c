"""All the rules, in the order in which their evidence is given."""

from threatsift.detectors.page.attacks import clickfix, concealment, exploits, injection, scams, smuggling, theft
from threatsift.detectors.page.attacks.seen import Seen
from threatsift.detectors.page.evidence import PageEvidence

_RULES = (
    clickfix.find_pasted_command,
    clickfix.find_served_command,
    theft.find_collected_secrets,
    theft.find_skimmer,
    smuggling.find_smuggled_file,
    exploits.find_exploit,
    scams.find_support_scam,
    scams.find_fake_update,
    scams.find_bait,
    concealment.find_concealed_redirect,
    concealment.find_active_image,
    concealment.find_concealed_page,
    injection.find_injected_script,
)


def find_behaviours(seen: Seen) -> list[PageEvidence]:
    """Return the evidence of every rule on one page."""
    return [evidence for rule in _RULES for evidence in rule(seen)]

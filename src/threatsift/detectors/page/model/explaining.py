"""Quoting the words and elements that moved a page's score."""

import re

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.phrases import defang_host, format_count, quote
from threatsift.detectors._shared.bags import VIEW_BITS
from threatsift.detectors.page.model.features import number_topics
from threatsift.detectors.page.model.tokens import ATTRIBUTES, PHRASES, TAGS
from threatsift.detectors.page.model.topics import TOPICS
from threatsift.detectors.page.parsing.structure import Structure

_WORD, _PHRASE = re.compile(r"[^\W\d_]{1,20}"), re.compile(r"[^\W\d_]{1,20}[^\w<>&]{1,3}[^\W\d_]{1,20}")
_LEAST_PUSH, _MOST_REASONS = 0.15, 5
# Said where the measure is above zero; the fields are its value and its evidence.
_PRESENT = {
    "password fields": "it has a password field",
    "card fields": "it asks for card details ({quoted})",
    "secret fields": "it asks for a secret in a plain field ({quoted})",
    "forms posting nowhere": "a form posts nowhere, or through a script",
    "forms posting to a script file": "a form posts to {quoted}",
    "forms posting outside": "a form posts to {host}",
    "share of empty links": "{value}% of its links lead nowhere",
    "hidden frames": "a hidden frame loads {host}",
    "redirects": "it redirects to {quoted}",
    "hidden from search engines": "it hides from search engines",
    "brand in the title": "its title names {quoted}",
    "brand in any script": "its title names {quoted}",
    "brand's links lead elsewhere": "its title names {quoted}, but its links do not lead there",
    "borrows a brand's files": "it borrows files from {host}",
    "forms posting to PHP": "a form posts to {quoted}",
    "copied": "it was saved from another site ({quoted})",
    "site builder": "it was made with a free site builder ({quoted})",
    "marks in the title": "its title is dressed up with {quoted}",
    "form token": "its form has a token against forgery",
    "search box": "it has a search box",
    "canonical address": "it gives its canonical address",
}
_COUNTED = {
    "words": "word",
    "a": "link",
    "inside links": "internal link",
    "outside sites": "linked site",
    "distinct links": "distinct link",
}


def explain_model(
    markup: str, structure: Structure, found: Array, pushes: Array, inputs: list[tuple[str, float, float]]
) -> list[str]:
    """Return the weightiest reasons for a verdict.

    Each input is a name, a value and a push. That and the `pushes` of the `found` tokens are towards the verdict.
    """
    reasons: list[str] = []
    for name, value, moved in sorted(inputs, key=lambda each: -each[2]):
        evidence = structure.evidence.get(name, "")
        if moved < (_LEAST_PUSH if reasons else 0) or len(reasons) == _MOST_REASONS:
            break
        if name == "text":
            words = _quote_words(markup, found, pushes * (found["slot"] < TAGS << VIEW_BITS))
            reasons += [f"its text says {words}"] if words else []
        elif name == "markup":
            element = _quote_element(markup, found, pushes * (found["slot"] >> VIEW_BITS == ATTRIBUTES))
            reasons += [f"its markup has {element}"] if element else []
        elif name in _PRESENT and value:
            reasons.append(_PRESENT[name].format(quoted=quote(evidence), host=defang_host(evidence), value=int(value)))
        elif name in TOPICS and value:
            is_topic = number_topics()[found["slot"]] == list(TOPICS).index(name) + 1
            reasons.append(f"it speaks of {name} ({_quote_words(markup, found, is_topic * found['count'])})")
        elif name in _COUNTED and (value < 10 or name == "words" or moved > 2 * _LEAST_PUSH):
            reasons.append(
                f"it has {format_count(int(value), _COUNTED[name])}" if value else f"it has no {_COUNTED[name]}"
            )
    return list(dict.fromkeys(reasons))


def _quote_words(markup: str, found: Array, pushes: Array) -> str:
    top = np.argsort(-pushes)[:10]
    said: list[str] = []
    for slot, _, at in found[top[pushes[top] > 0]].tolist():
        word = (_PHRASE if slot >> VIEW_BITS == PHRASES else _WORD).match(markup, at)
        text = word[0][:6] if word and word[0][0] >= "\u3040" else word and word[0]  # no spaces end such a word
        if text and not any(text in other or other in text for other in said):
            said.append(text)
    return ", ".join(map(quote, said[:5]))


def _quote_element(markup: str, found: Array, pushes: Array) -> str:
    if not len(pushes) or pushes.max() <= 0:
        return ""
    at = int(found["at"][pushes.argmax()])
    tag, value = markup.rfind("<", 0, at), markup.rfind('="', 0, at)
    attribute = markup[markup.rfind(" ", 0, value) + 1 : at + 60].split('"')
    return f"{markup[tag : tag + 20].split()[0]} {attribute[0]}{quote(''.join(attribute[1:2]), 60)}>"

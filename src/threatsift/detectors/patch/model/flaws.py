"""The class of flaw that a fix mends."""

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import SLOTS

# Each class is named by one CWE id. Then its name, and the other ids that count as it.
FLAWS = {
    "CWE-22": ("path traversal", "23 24 27 29 35 36 59 61 73"),
    "CWE-79": ("cross-site scripting", "80 83 87"),
    "CWE-89": ("SQL injection", "564 943"),
    "CWE-94": ("code or command injection", "77 78 88 95 917 1321 1336"),
    "CWE-119": ("access outside a buffer", "120 121 122 123 124 125 126 127 129 131 193 786 787 788 805 823"),
    "CWE-190": ("an arithmetic error", "189 191 369 680 681 682"),
    "CWE-200": ("exposure of information", "201 203 208 209 212 312 359 497 522 532 538"),
    "CWE-284": ("broken access control", "250 264 266 269 276 285 287 288 290 306 384 613 639 732 862 863"),
    "CWE-310": ("weak cryptography", "295 297 320 321 326 327 330 331 338 347"),
    "CWE-352": ("cross-site request forgery", ""),
    "CWE-400": ("exhaustion of resources", "399 401 404 407 409 674 770 772 789 834 835 1333"),
    "CWE-416": ("use after free", "415"),
    "CWE-476": ("a null dereference", ""),
    "CWE-502": ("unsafe deserialisation", "184"),
}
# The model also learns a class of all other flaws, which it never names.
CLASSES = (*FLAWS, None)
CLASS_OF = {id: at for at, (own, (_, rest)) in enumerate(FLAWS.items()) for id in (own[4:], *rest.split())}
_LEAST_PROBABILITY = 0.4


class FlawClassifier:
    """A linear model over the tokens that tell the classes apart."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        slots = arrays["flaws/slots"]
        self._places = np.full(SLOTS, len(slots), np.int16)
        self._places[slots] = np.arange(len(slots))
        self._weights = np.pad(arrays["flaws/weights"].astype(np.float32), ((0, 1), (0, 0)))
        self._slopes, self._biases = arrays["flaws/slopes"], arrays["flaws/biases"]
        self._classes = [CLASSES[at] for at in arrays["flaws/classes"]]

    def classify(self, found: Array, values: Array, dense: Array) -> str | None:
        """Return the CWE id for one commit's tokens, or None where no class is likely enough."""
        logits = values @ self._weights[self._places[found["slot"]]] + dense @ self._slopes + self._biases
        return self._classes[logits.argmax()] if 1 / np.exp(logits - logits.max()).sum() >= _LEAST_PROBABILITY else None

"""Find threats in network traffic, logs, mail, web pages and git histories, and say why each one was reported.

`scan` is the whole library for most users: it yields the findings that the command prints.
`watch` does the same for live traffic. With a `state` folder, `cases` lists what they found, `mark` records a
decision on it, `hunt` searches the remembered traffic, and `serve` offers all this in a browser and over HTTP.
`flows`, `audit`, `train` and `evaluate` are for those who build models of their own.
"""

from threatsift._util.version import __version__
from threatsift.configured import add_config
from threatsift.engine import api, decisions, hunting
from threatsift.errors import InputError, ModelError, StateError, ThreatsiftError, UsageError
from threatsift.learning import api as _learning
from threatsift.records.cases import Case
from threatsift.records.commits.advisories import Advisory
from threatsift.records.contacts import Contact
from threatsift.records.findings import Finding, InputReport
from threatsift.records.marks import Mark
from threatsift.server import serving

scan = add_config(api.scan)
watch = add_config(api.watch)
cases = add_config(decisions.cases)
hunt = add_config(hunting.hunt)
mark = add_config(decisions.mark)
serve = add_config(serving.serve)
flows = add_config(api.flows)
train = add_config(_learning.train)
evaluate = add_config(_learning.evaluate)
audit = add_config(_learning.audit)

__all__ = [
    "Advisory",
    "Case",
    "Contact",
    "Finding",
    "InputError",
    "InputReport",
    "Mark",
    "ModelError",
    "StateError",
    "ThreatsiftError",
    "UsageError",
    "__version__",
    "audit",
    "cases",
    "evaluate",
    "flows",
    "hunt",
    "mark",
    "scan",
    "serve",
    "train",
    "watch",
]

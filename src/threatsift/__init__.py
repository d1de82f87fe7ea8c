"""Find threats in network traffic, web pages and git histories, and say why each one was reported.

`scan` is the whole library for most users: it yields the findings that the command prints.
`watch` does the same for live traffic.
"""

from threatsift._util.version import __version__
from threatsift.configured import with_config
from threatsift.engine import api
from threatsift.errors import InputError, ModelError, StateError, ThreatsiftError, UsageError
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, InputReport

scan = with_config(api.scan)
watch = with_config(api.watch)

__all__ = [
    "Case",
    "Finding",
    "InputError",
    "InputReport",
    "ModelError",
    "StateError",
    "ThreatsiftError",
    "UsageError",
    "__version__",
    "scan",
    "watch",
]

"""Find threats in network traffic, web pages and git histories, and say why each one was reported.

`scan` is the whole library for most users: it yields the findings that the command prints.
`watch` does the same for live traffic.
"""

from threatsift.engine.api import scan
from threatsift.engine.watch_api import watch
from threatsift.errors import InputError, ModelError, StateError, ThreatsiftError, UsageError
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, InputReport

__version__ = "0.1.0"
__all__ = [
    "Case",
    "Finding",
    "InputError",
    "InputReport",
    "ModelError",
    "StateError",
    "ThreatsiftError",
    "UsageError",
    "scan",
    "watch",
]

"""The errors that users can cause. Each message is one line that names the cause."""


class ThreatsiftError(Exception):
    """Something the user can put right; the command prints it without a traceback."""


class InputError(ThreatsiftError):
    """An input cannot be read, or cannot be read any further."""


class UnknownFormatError(InputError):
    """An input is of no kind that we read, which is normal for a file met in a folder."""


class UnwantedInputError(UnknownFormatError):
    """An input is of a kind that none of the chosen models reads."""


class UnusedZeekLogError(UnwantedInputError):
    """An input is one of Zeek's many logs that the chosen detectors have no use for."""


class IndicatorListError(UnwantedInputError):
    """An input is a list of indicators, which belongs after `--intel`."""


class ModelError(ThreatsiftError):
    """A model folder is missing, damaged or from a later release."""


class UsageError(ThreatsiftError):
    """The options contradict each other or name something that does not exist."""


class WorkerError(ThreatsiftError):
    """A worker process or a cluster could not do its part."""


class StateError(ThreatsiftError):
    """Saved state is damaged, or from another release."""

"""The keyword `config` of the Python API. It stands above the commands, whose options are the file's keys."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# The options whose keyword has another name. Those with None say how the command writes, and have no keyword.
_KEYWORDS = {"detector": "detectors", "model": "models", "format": None, "output": None}


def add_config(function: Function) -> Function:
    """Give the function, as keywords, what a file sets for the command of its name."""

    @wraps(function)
    def call_with_config(*arguments: Any, config: str | Path | None = None, **keywords: Any) -> Any:
        if config is not None:
            from typer.main import get_group

            from threatsift.cli import app
            from threatsift.cli.config import read_config

            # The one argument of `watch` is its input, and a function's result has a place for cases.
            given = {name: value for name, value in keywords.items() if value is not None}
            given |= {"format": "jsonl", **({"pipe": "-"} if arguments else {})}
            for name, value in read_config(Path(config), get_group(app), function.__name__, given).items():
                keyword = _KEYWORDS.get(name, name)
                if keyword and _takes(function, keyword):
                    keywords.setdefault(keyword, value)
        return function(*arguments, **keywords)

    call_with_config.__module__ = "threatsift"  # where pickle looks for it
    return cast(Function, call_with_config)


def _takes(function: Callable[..., Any], keyword: str) -> bool:
    """Say whether the function has this keyword. `cases` lacks those that only its formats need."""
    parameters = signature(function).parameters.values()
    return any(each.name == keyword or each.kind is each.VAR_KEYWORD for each in parameters)

"""The site's TOML file. Its keys, types and paths are derived from the commands' own options."""

import io
import os
import shlex
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import webencodings
from typer import BadParameter, Context
from typer.core import TyperCommand, TyperGroup, TyperOption

from threatsift._util.phrases import join_words, quote
from threatsift.cli import console
from threatsift.errors import UsageError
from threatsift.models.folder import list_bundled_names
from threatsift.records.settings import Settings

MAX_BYTES = 1 << 20
_PATHS = ("FILE", "DIR", "LOG", "NAME|DIR")
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}
# Each group is one choice, so any of its members on the command line replaces all of them in the file.
_RIVALS = ({"pipe", "interface", "follow", "listen"}, {"jobs", "cluster"})
_SETTINGS = {field.name for field in fields(Settings)}


class ConfiguredCommand(TyperCommand):
    """A command that takes its defaults from the file that its parameter `config` names."""

    def make_parser(self, ctx: Any) -> Any:
        """Make the command's parser, with a `--no-` form of each flag."""
        parser = super().make_parser(ctx)
        # A flag that the file turns on can be turned off again.
        for key, option in _list_options(self).items():
            if option.is_bool_flag and not option.secondary_opts:
                parser.add_option(obj=option, opts=[f"--no-{key}"], dest=option.name, action="store_const", const=False)
        return parser

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments, with the configuration file's values as their defaults."""
        parsed = self.make_parser(ctx).parse_args(list(args))[0]
        given = {name: value for name, value in parsed.items() if value is not None}
        path = given.get("config", os.environ.get("THREATSIFT_CONFIG"))
        if not path or ctx.resilient_parsing or "help" in given:
            return super().parse_args(ctx, args)
        ctx.default_map = read_config(Path(path), ctx.parent.command, str(self.name), given)
        rest = super().parse_args(ctx, args)
        if (output := ctx.params.get("output")) and Path(output).is_file() and Path(output).samefile(path):
            raise UsageError(f"{output} is the configuration; write to another file")
        return rest


def read_config(path: Path, program: TyperGroup, command: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the file's values for one command, by parameter, without those that the `given` options replace.

    The whole file is checked, so that a mistake in the keys of `watch` shows before the service restarts.
    """
    try:
        values = _split_by_command(_read_toml(path), program, path.absolute().parent)[command]
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    replaced = set(given).union(*(rivals for rivals in _RIVALS if rivals & set(given)))
    values = {name: value for name, value in values.items() if name not in replaced}
    chosen = {**values, **given}
    # The command would refuse these, and the file is not at fault.
    if "listen" not in chosen:
        values.pop("exporter", None)
    if chosen.get("format", "table") not in console.CASE_FORMATS:
        values.pop("cases", None)
    return values


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UsageError("a configuration may have at most 1 MiB")
        return tomllib.loads(webencodings.decode(content, "utf-8", errors="strict")[0])
    except OSError as error:
        raise UsageError(f"the configuration cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise UsageError("the configuration is not UTF-8; save it in that encoding") from None
    except RecursionError:
        raise UsageError("the configuration is nested too deeply") from None
    except ValueError as error:
        hint = "write key = \"value\", and a path with backslashes in 'single quotes'"
        raise UsageError(f"the configuration is not TOML: {error}; {hint}") from None


def _split_by_command(document: dict[str, Any], program: TyperGroup, folder: Path) -> dict[str, dict[str, Any]]:
    """Check each key, and give its value to its own table's command, or to every command if it has no table."""
    options = {name: _list_options(command) for name, command in program.commands.items()}
    values: dict[str, dict[str, Any]] = {name: {} for name in options}
    shared, tables = {}, {}
    for key, value in _normalise_keys(document).items():
        if isinstance(value, dict) and key in options:
            tables[key] = _normalise_keys(value)
        elif isinstance(value, dict):
            raise UsageError(f"there is no command for the table {quote(key)}; choose from {', '.join(options)}")
        else:
            shared[key] = value
    for names, table in ((options, shared), *(([name], table) for name, table in tables.items())):
        for key, value in table.items():
            takers = [name for name in names if key in options[name]]
            if not takers:
                raise UsageError(_explain_unknown(key, names, options))
            # A shared value, such as a format, goes to those commands that can use it.
            refusals = []
            for name in takers:
                option = options[name][key]
                try:
                    values[name][option.name] = _check_value(value, option, folder, Context(program.commands[name]))
                except UsageError as refusal:
                    refusals.append(refusal)
            if len(refusals) == len(takers):
                raise UsageError(f"{key}: {refusals[0]}")
    return values


def _list_options(command: Any) -> dict[str, TyperOption]:
    """Return a command's options by their long names, without the leading dashes."""
    options = (each for each in command.params if isinstance(each, TyperOption) and each.name != "config")
    return {max(option.opts, key=len).lstrip("-"): option for option in options}


def _normalise_keys(table: dict[str, Any]) -> dict[str, Any]:
    respelled = {}
    for written, value in table.items():
        if (key := written.lower().replace("_", "-").lstrip("-")) in respelled:
            raise UsageError(f"the key {quote(key)} is given twice")
        respelled[key] = value
    return respelled


def _explain_unknown(key: str, names: Collection[str], options: Mapping[str, Collection[str]]) -> str:
    if others := [name for name in options if key in options[name]]:
        owners = f"{join_words(others)}, not of {join_words(list(names))}"
        return f"{quote(key)} is an option of {owners}; put it above the tables"
    guesses = get_close_matches(key[:100], {each for name in names for each in options[name]}, n=1)
    return f"there is no option {quote(key)}" + (f"; did you mean {guesses[0]}?" if guesses else "")


def _check_value(value: Any, option: TyperOption, folder: Path, context: Context) -> Any:
    """Check a value, and return it as the command line would have given it."""
    items = value if option.multiple and isinstance(value, list) else [value]
    items = [_check_item(each, option, folder) for each in items]
    value = items if option.multiple else items[0]
    try:
        parsed = option.process_value(context, value)
    except BadParameter as error:
        raise UsageError(error.message) from None
    if option.name in _SETTINGS:
        Settings(**{option.name: parsed})
    return value


def _check_item(value: Any, option: TyperOption, folder: Path) -> Any:
    kind = option.type_descriptor.item_type
    types: tuple[type, ...] = (kind,) if kind in (bool, int) else (float, str) if kind is float else (str,)
    if "PORT" in (option.metavar or ""):
        types = (str, int)
    if type(value) not in types:
        wanted = join_words([_WANTED[each] for each in types], "or")
        raise UsageError(f"give {wanted}{', or a list of such' if option.multiple else ''}")
    if kind in (bool, int):
        return value
    if not (text := str(value)).strip() or "\0" in text:
        raise UsageError("the text is empty or holds a null character; give a value, or remove the line")
    if option.metavar == "COMMAND":
        return _resolve_command(text, folder)
    is_no_path = text == "-" or "://" in text or (option.metavar == "NAME|DIR" and text in list_bundled_names())
    is_path = option.metavar in _PATHS or option.type_descriptor.is_path
    return _resolve_path(text, folder) if is_path and not is_no_path else text


def _resolve_path(path: str, folder: Path) -> str:
    return str(folder / os.path.expanduser(path))  # noqa: PTH111 (unlike Path, it never raises)


def _resolve_command(line: str, folder: Path) -> str:
    """Resolve a program's path from the file's folder. Its arguments stay as they were written."""
    rest = io.StringIO(line)
    words = shlex.shlex(rest, posix=True)
    words.whitespace_split, words.commenters = True, ""
    try:
        program = words.get_token() or ""
    except ValueError as error:
        raise UsageError(str(error).lower()) from None
    return f"{shlex.quote(_resolve_path(program, folder))} {rest.read()}" if "/" in program else line

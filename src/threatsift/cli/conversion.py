"""Typer converts each value with Pydantic, whose import is a tenth of a small scan's time. Most values need none."""

from typing import Any

from typer.core import TyperGroup


class ConvertsSparingly:
    """To be mixed into a command or a group."""

    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            parameter.get_runtime_param = _Conversion
        return parameters


class Group(ConvertsSparingly, TyperGroup):
    pass


class _Conversion:
    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        kind = param.type_descriptor
        if value is None or (not kind.is_variadic and _is_ready(value, kind)):
            return value
        if kind.is_variadic and isinstance(value, list | tuple) and all(_is_ready(each, kind) for each in value):
            return list(value)
        return type(param).get_runtime_param(param).coerce(value, param=param, ctx=ctx)


def _is_ready(value: Any, kind: Any) -> bool:
    """Text where any text will do, or a choice that is spelled as listed."""
    is_allowed = kind.item_type is str or value in (kind.choices or ())
    return type(value) is str and is_allowed and kind.parameter_info.parser is None

"""Two things that Typer lacks: flags shared between commands, and switches shown as such."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeAlias

from typer.core import TyperCommand, TyperGroup

Function: TypeAlias = Callable[..., None]


def also_taking(flags: Mapping[str, Any]) -> Callable[[Function], Function]:
    """Add optional flags to a command, which finds their values in its context."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def command(**values: Any) -> None:
            function(**{name: value for name, value in values.items() if name not in flags})

        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
            for name, flag in flags.items()
        ]
        own = inspect.signature(function).parameters.values()
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {**function.__annotations__, **flags}
        return command

    return decorate


class _ShowingSwitches:
    def get_params(self, ctx: Any) -> Any:
        """Typer would show a switch as if it took a value: --json <bool>."""
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class Command(_ShowingSwitches, TyperCommand): ...


class Group(_ShowingSwitches, TyperGroup): ...

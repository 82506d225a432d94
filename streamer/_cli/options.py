"""The flags that several commands share, made from the declarations of the settings.

A command asks for groups of them, and receives the merged settings as its first argument:

    @with_settings(LEARNING)
    def replay(settings: Settings, file: str) -> None:
        learner = Learner(settings.options)
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_origin

import typer

from anydensity._api.base import Option, Options, declared
from streamer._config.settings import Assembly, Kafka, Prometheus, Reading, Serving, choices, load

Command = Callable[..., None]


def _flags(group: type) -> tuple[inspect.Parameter, ...]:
    return tuple(_flag(name, it) for name, it in declared(group).items() if it.flag)


def _flag(name: str, setting: Option) -> inspect.Parameter:
    """It arrives as text, or as None where it was not given, and `load` converts it."""
    words = choices(setting.type)
    listed = " or ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
    option = typer.Option(
        "--" + name.replace("_", "-"),
        metavar=setting.metavar or "|".join(words) or None,
        help=setting.help.format(default=setting.default, choices=listed),
    )
    kind: Any = list[str] if get_origin(setting.type) is tuple else str
    kind = bool if setting.type is bool else kind
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )


CONFIG = (_flag("config", Option(str, None, "Read settings from this file.", "FILE.toml")),)
LEARNING = _flags(Options) + CONFIG
SERVING, READING, KAFKA = _flags(Serving), _flags(Reading), _flags(Kafka)
ASSEMBLY, PROMETHEUS = _flags(Assembly), _flags(Prometheus)
TOPIC = KAFKA + tuple(it for it in READING if it.name.startswith(("schema_registry", "skip_batch")))
SAVING = tuple(flag for flag in SERVING if flag.name == "save")


def with_settings(*groups: tuple[inspect.Parameter, ...]) -> Callable[[Command], Command]:
    """Give a command the flags of `groups`, in exchange for its `settings` parameter."""
    shared = [flag for group in groups for flag in group]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            flags = {flag.name: arguments.pop(flag.name) for flag in shared}
            for name, value in flags.items():
                # --ignore a --ignore b means --ignore a,b
                if isinstance(value, list) and name != "where":
                    flags[name] = ",".join(value)
            command(load(flags), **arguments)

        _, *own = inspect.signature(command).parameters.values()
        run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        return run

    return decorate

"""`anydensity schema`: the inferred fields, as a settings file."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from anydensity._api.base import InputError, Options
from streamer._cli.options import ASSEMBLY, LEARNING, PROMETHEUS, TOPIC, with_settings
from streamer._cli.output import Input, show
from streamer._config.logs import one_line
from streamer._config.settings import Settings

_STEP = 4096  # rows at a time, so that little is learned once the fields are known
_INFERRING = tuple(
    flag for flag in LEARNING if flag.name not in ("alert_rate", "incident_rate", "seed")
)


@with_settings(ASSEMBLY, _INFERRING, TOPIC, PROMETHEUS)
def schema(settings: Settings, file: Input) -> None:
    """Print the fields inferred from a file as TOML, to edit and pass to --config."""
    from anydensity._api.data import SETTLING
    from anydensity._api.model import Learner, Snapshot
    from streamer._assembly.feed import Feed
    from streamer._cli.inputs import open_input
    from streamer._cli.tally import Tally

    learner, tally = Learner(settings.options), Tally()
    with closing(open_input(file, settings)) as source:
        feed = Feed.of(settings, source)
        steps = (
            delivery.table.slice(start, start + _STEP)
            for delivery in feed.read(source)
            for start in range(0, delivery.table.size, _STEP)
        )
        for step in steps:
            learner = learner if learner.options == feed.options else Learner(feed.options)
            tally.add(learner.update(step))
            if learner.ready and learner.seen >= (_STEP if feed.assembles else SETTLING):
                break
        else:
            try:
                learner.finish()
            except InputError:
                tally.require_records(file)
                raise
    description = Snapshot.of(learner).describe()
    description |= feed.describe(description["ignored"])
    show(to_toml(description, replace(feed.options, rules=settings.options.rules)))


def to_toml(description: Mapping[str, Any], options: Options) -> str:
    fields, feed = description["fields"], description["feed"]
    lines = ["# Only these fields are modelled. Without this list, later ones may join."]
    lines += ["fields = [", *(f"    {_string(field['name'])}," for field in fields), "]"]
    for kind in ("numeric", "categorical"):
        names = [f"    {_string(field['name'])}," for field in fields if field["kind"] == kind]
        lines += [f"{kind} = [", *names, "]"] if names else [f"{kind} = []"]
    if feed["window"]:  # those settings would name the events' fields
        lines = ["# The fields of each window:", *(f"#   {_string(it['name'])}" for it in fields)]
    for name in filter(feed.get, ("join", "window")):
        lines.append(f'{name} = "{feed[name]:.15g}s"')
    if feed["kind"] == "metrics":
        lines += [f'{name} = "none"' for name in ("join", "key", "time") if not feed[name]]
    for name in ("where", "key", "time", "timezone", "target", "memory", "max_keys"):
        if (value := getattr(options, name)) != getattr(Options(), name):
            lines.append(f"{name} = {_value(f'{value:f}s' if name == 'memory' else value)}")
    if description["ignored"]:
        lines += ["", "# Left out:"]
        for field in description["ignored"]:
            lines.append(f"#   {_string(field['name'])}: {one_line(field['reason'])}")
    if numeric := [field for field in fields if field["kind"] == "numeric"]:
        lines += ["", "# A field's smallest step. Unless set here, it is estimated as values come."]
        lines.append("[resolution]")
        for field in numeric:
            name = field["name"]
            if name in options.resolution:
                lines.append(f"{_string(name)} = {options.resolution[name]!r}")
            else:
                lines.append(f"# {_string(name)} = {field['resolution']:.6g}")
    for name, rule in options.rules.items():
        lines += ["", f"[rules.{_string(name)}]", *(f"{k} = {_value(v)}" for k, v in rule.items())]
    return "\n".join(lines)


def _value(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_string, value))}]"
    return _string(value) if isinstance(value, str) else repr(value)


def _string(text: str) -> str:
    plain = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08X}" for c in text)
    return '"' + "".join(plain) + '"'

"""The settings of a replay, as its report lists them."""

from dataclasses import fields

from anydensity._api.base import Options
from streamer._assembly.feed import Feed
from streamer._config.settings import Settings
from streamer._reports.wording import duration


def settings_of(settings: Settings, feed: Feed, prometheus: bool) -> dict[str, str]:
    """Those that decide what opens an incident: the main ones, and others that are not defaults."""
    options, recipe, given = feed.options, feed.recipe, settings.options
    rate = options.incident_rate
    lines = {"--key": _text(options.key) or "none", "--time": options.time or "none"}
    if recipe.width:
        lines["--window" if recipe.kind == "events" else "--join"] = duration(recipe.width)
    lines["--incident-rate"] = str(("1/week" if options.time else 1e-4) if rate is None else rate)
    if prometheus:
        lines |= {"--step": duration(settings.step), "--backfill": duration(settings.backfill)}
        lines |= {f"queries.{name}": query for name, query in settings.queries.items()}
        lines |= {"--preset": settings.preset} if settings.preset else {}
    for name in (it.name for it in fields(Options)):
        value = getattr(given, name)
        if isinstance(value, dict):
            lines |= {f"{name}.{field}": _text(it) for field, it in value.items()}
        elif value != getattr(Options(), name):
            text = duration(value) if name == "memory" else _text(value)
            lines.setdefault("--" + name.replace("_", "-"), text)
    return lines


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} = {it}" for name, it in value.items())
    return ", ".join(value) if isinstance(value, tuple) else str(value)

"""`--model`: a saved model to start from, while there is no checkpoint."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from anydensity._api.base import InputError, Options
from anydensity._api.model import Learner, modelfile
from streamer._assembly.feed import Feed, Recipe
from streamer._config.settings import Settings
from streamer._engine.checkpoint import adopt, mismatch


class Saved(NamedTuple):
    """A model file's learner, and how its records were made."""

    learner: Learner
    recipe: Recipe


def open_model(settings: Settings) -> tuple[Settings, Saved]:
    """The model, and the settings with its own in place of those that are at their defaults."""
    learner, extra = modelfile.read(Path(str(settings.model)))
    if learner.target and learner.target.alone:
        raise InputError(f"{settings.model} holds only a classifier, which `score` applies")
    recipe, saved, blank = Recipe.of(extra), learner.options, Options()
    given = {name: it for name, it in vars(settings.options).items() if it != getattr(blank, name)}
    if settings.time_assumed:
        del given["time"]
    given |= {name: getattr(blank, name) for name in settings.switched_off}
    options = replace(replace(saved, rules=_with_transforms(saved, recipe)), **given)
    settings = replace(settings, options=options, time_assumed=False)
    if recipe.width and settings.join is None and settings.window is None:
        if settings.source is None:
            raise InputError(f"{settings.model} builds its records from a feed, so name a SOURCE")
        events = recipe.kind == "events"
        settings = replace(settings, **{"window" if events else "join": recipe.width})  # type: ignore[arg-type]
    options, wanted = Feed(settings).wanted(saved, recipe)
    if why := mismatch(saved, recipe, options, wanted):
        raise InputError(f"{settings.model} {why}")
    adopt(learner, options)
    learner.forget_incidents()
    learner.paused = False
    return settings, Saved(learner, recipe)


def _with_transforms(options: Options, recipe: Recipe) -> dict[str, dict[str, object]]:
    """The rules as they were given. A metric feed keeps their transforms in its recipe."""
    rules = options.rules
    moved = recipe.transforms.items()
    return rules | {name: rules.get(name, {}) | {"transform": kind} for name, kind in moved}

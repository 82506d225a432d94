"""`anydensity score`: a saved model over a file."""

import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from anydensity._api.base import InputError, Options
from streamer._cli.options import ASSEMBLY, CONFIG, PROMETHEUS, TOPIC, with_settings
from streamer._cli.output import Input, Keep, Model, Output, check_writable, kept_names
from streamer._config.settings import Settings

if TYPE_CHECKING:
    from streamer._assembly.feed import Recipe

log = logging.getLogger(__name__)


@with_settings(ASSEMBLY, TOPIC, PROMETHEUS, CONFIG)
def score(
    settings: Settings,
    model: Model,
    file: Input,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Marginalise fields that the file lacks.")
    ] = False,
    keep: Keep = None,
) -> None:
    """Score a file with a saved model, to standard output. Learns nothing."""
    from anydensity._api.data import Table
    from anydensity._api.model import Snapshot, modelfile
    from streamer._assembly.feed import Feed
    from streamer._cli.inputs import open_input
    from streamer._cli.tally import Tally
    from streamer._files.reading import MissingColumnError
    from streamer._sinks.scorefile import ScoreWriter

    check_writable("-", model, file)
    learner, extra = modelfile.read(Path(model))
    snapshot, recipe = Snapshot.of(learner), _recipe(extra, settings, learner.options)
    width = recipe.width if recipe.kind == "events" else None
    settings = replace(
        settings, options=replace(learner.options, where=()), window=width, join=None
    )
    if recipe.kind == "metrics" and recipe.width:
        settings = replace(settings, step=recipe.width)
    grid = snapshot.target if snapshot.target and snapshot.target.alone else None
    if not (grid or snapshot.ready):
        raise InputError(f"{model} was saved during warm-up, so it cannot score yet")
    names, output, tally = kept_names(keep), Output(), Tally()
    others = not grid or bool(grid.classes.overflow)
    writer = ScoreWriter(output.write, names, density=not grid, others=others)
    history: dict[str, bytes] = {}
    roles = [] if grid else filter(None, [*snapshot.options.key, snapshot.options.time])
    required = names if allow_missing else [*names, *(grid or snapshot).names, *roles]
    try:
        with closing(open_input(file, settings, names, required)) as source:
            feed = Feed.of(settings, source)
            feed.resume(learner.options if recipe.width else settings.options, recipe)
            for table in (it.table for it in feed.read(source) if it.table.size):
                scores = snapshot.score(table, history)
                tally.add(scores)
                writer.add(table, scores)
                if output.abandoned:
                    return
    except MissingColumnError as error:
        if error.name in names:
            raise
        raise InputError(f"{error}; --allow-missing scores without it") from None
    if not tally.rows:  # the header alone
        writer.add(nothing := Table(0, {}), snapshot.score(nothing))
    writer.close()
    if tally.rejected:
        log.warning(
            "rejected %d of %d rows: %s", tally.rejected.total(), tally.rows, tally.reasons()
        )


def _recipe(extra: dict[str, Any], settings: Settings, options: Options) -> "Recipe":
    """How the model's records were made, unless the settings say otherwise."""
    from streamer._assembly.feed import Recipe

    recipe = Recipe.of(extra)
    if (settings.join or settings.window) and not options.time:
        raise InputError("--join and --window need a model that was learned with --time")
    kind = "events" if settings.window else recipe.kind
    width = settings.window or (settings.join if kind != "events" else None)
    learned = recipe.learned if kind == recipe.kind else None
    return Recipe(kind, recipe.width if width is None else width, recipe.transforms, learned)

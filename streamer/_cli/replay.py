"""`anydensity replay`: the daemon's engine over a file."""

import sys
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated

import typer

from anydensity._api.base import InputError
from streamer._cli.options import ASSEMBLY, KAFKA, LEARNING, PROMETHEUS, SAVING, with_settings
from streamer._cli.output import (
    Input,
    Keep,
    Output,
    check_distinct,
    check_writable,
    kept_names,
    show,
)
from streamer._config.settings import Settings

if TYPE_CHECKING:
    from anydensity._api.model import Scores, Target
    from streamer._sources.base import Delivery

_INCIDENTS = "Write incident events to this file or topic; - for a pipe."


@with_settings(SAVING, ASSEMBLY, LEARNING, KAFKA, PROMETHEUS)
def replay(
    settings: Settings,
    file: Input,
    scores: Annotated[
        str | None,
        typer.Option(metavar="OUT.csv", help="Write each record's scores here; - for a pipe."),
    ] = None,
    keep: Keep = None,
    incidents: Annotated[
        str | None, typer.Option(metavar="FILE|kafka://…", help=_INCIDENTS)
    ] = None,
) -> None:
    """Learn a file or Prometheus's history in order, scoring each record before it is learned."""
    names, save = kept_names(keep), settings.save
    if names and scores is None:
        raise InputError("--keep copies columns into the scores, so it needs --scores")
    outputs = {"--scores": scores, "--incidents": incidents, "--save": save}
    for flag, path in outputs.items():
        if path is not None and not (flag == "--incidents" and "://" in path):
            check_writable(path, file, replaced=flag == "--save")
    check_distinct(outputs)

    from streamer._assembly.feed import Feed
    from streamer._cli.events import event_writer
    from streamer._cli.inputs import open_input
    from streamer._cli.tally import Tally
    from streamer._engine.loop import Engine
    from streamer._sinks.scorefile import ScoreWriter
    from streamer._sources.file import FileSource

    with ExitStack() as stack:
        target = settings.options.target
        required = [*names, target] if target else names
        source = stack.enter_context(closing(open_input(file, settings, names, required)))
        feed = Feed.of(settings, source)
        output = stack.enter_context(closing(Output(scores or "-")))
        write_events = stack.enter_context(event_writer(incidents, settings))
        writer, tally = ScoreWriter(output.write, names), Tally()

        def on_scores(delivery: "Delivery", scored: "Scores") -> None:
            tally.add(scored)
            if target:
                _require_classes(engine.learner.target)
                tally.add_predictions(delivery.table, scored, target)
            if scores is not None:
                table = delivery.table
                if isinstance(source, FileSource) and not feed.assembles:
                    table = source.delivered  # as read: --where empties rows
                writer.add(table, scored)
            wanted = write_events(scored.events, delivery.origin)
            if (output.abandoned or not wanted) and sum(map(bool, outputs.values())) == 1:
                raise typer.Exit

        engine = Engine(source, feed, on_scores=on_scores)
        try:
            engine.run(until_end=True)
        except InputError:
            if source.at_end():
                tally.require_records(file)
            raise
        _require_classes(engine.learner.target, ended=True)
        writer.close()
        if save is not None:
            engine.save(save)
    if "-" in (scores, incidents):
        print(tally.summary(), file=sys.stderr)
    else:
        show(tally.summary())


def _require_classes(target: "Target | None", ended: bool = False) -> None:
    """Stop on a target that cannot be learned. The daemon would go on without it."""
    if target is None:
        return
    if target.refusal:
        raise InputError(target.refusal)
    if ended and not target.ready:
        raise InputError(f"no record has had the target {target.options.target!r}")

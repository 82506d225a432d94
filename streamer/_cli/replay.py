"""`anydensity replay`: the daemon's engine over a file, a topic or Prometheus's history."""

import sys
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated

import typer

from anydensity._api.base import InputError
from streamer._cli.options import ASSEMBLY, LEARNING, PROMETHEUS, SAVING, TOPIC, with_settings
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
    from streamer._cli.backtest import Backtest
    from streamer._sources.base import Delivery

_INCIDENTS = "Write incident events to this file or topic; - for a pipe."
_REPORT = "Write a backtest: what would have paged, when and why."
_LABELS = "Known trouble, to hold incidents against: start, end and maybe the key's fields."


@with_settings(SAVING, ASSEMBLY, LEARNING, TOPIC, PROMETHEUS)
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
    report: Annotated[str | None, typer.Option(metavar="OUT.html", help=_REPORT)] = None,
    labels: Annotated[str | None, typer.Option(metavar="FILE.csv", help=_LABELS)] = None,
) -> None:
    """Learn a file, a topic or Prometheus's history in order, scoring each record first."""
    names = kept_names(keep)
    if names and scores is None:
        raise InputError("--keep copies columns into the scores, so it needs --scores")
    outputs = {"--scores": scores, "--incidents": incidents}
    _check_places(outputs | {"--save": settings.save, "--report": report}, file, labels)
    with ExitStack() as stack:
        backtest = None
        if report is not None or labels is not None:
            from streamer._cli.backtest import Backtest

            backtest = stack.enter_context(closing(Backtest(settings, file, report, labels)))
        summary = _run(settings, file, scores, names, incidents, backtest)
    if "-" in outputs.values():
        print(summary, file=sys.stderr)
    else:
        show(summary)


def _check_places(outputs: dict[str, str | None], file: str, labels: str | None) -> None:
    if file == labels == "-":
        raise InputError("SOURCE and --labels cannot both be standard input")
    for flag, path in outputs.items():
        if flag == "--incidents" and "://" in (path or ""):
            from streamer._sinks.outputs import topics_of

            topics_of(Settings(source=file, incidents=path))  # refuses the topic that is read
        elif path is not None:
            inputs = filter(None, (file, labels))
            check_writable(path, *inputs, replaced=flag in ("--save", "--report"))
    check_distinct(outputs)


def _run(
    settings: Settings,
    file: str,
    scores: str | None,
    names: list[str],
    incidents: str | None,
    backtest: "Backtest | None",
) -> str:
    """Write the outputs, and return the summary."""
    from streamer._assembly.feed import Feed
    from streamer._cli.events import event_writer
    from streamer._cli.inputs import open_input
    from streamer._cli.progress import Progress
    from streamer._cli.tally import Tally
    from streamer._engine.loop import Engine
    from streamer._sinks.scorefile import ScoreWriter
    from streamer._sources.file import FileSource

    one_output = sum(map(bool, (scores, incidents, settings.save, backtest))) == 1
    with ExitStack() as stack:
        target = settings.options.target
        required = [*names, target] if target else names
        source = stack.enter_context(closing(open_input(file, settings, names, required)))
        feed = Feed.of(settings, source)
        output = stack.enter_context(closing(Output(scores or "-")))
        write_events = stack.enter_context(event_writer(incidents, settings))
        writer, tally = ScoreWriter(output.write, names), Tally()
        progress = Progress(source, tally)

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
            if backtest:
                backtest.add(scored, delivery.origin, engine.learner)
            wanted = write_events(scored.events, delivery.origin)
            if (output.abandoned or not wanted) and one_output:
                raise typer.Exit
            progress.add(delivery.table, engine.learner)

        prepare = backtest.prepare if backtest else lambda learner: None
        engine = Engine(source, feed, on_scores=on_scores, before_learning=prepare)
        try:
            engine.run(until_end=True)
        except InputError:
            if source.at_end():
                tally.require_records(file)
            raise
        _require_classes(engine.learner.target, ended=True)
        writer.close()
        if settings.save is not None:
            engine.save(settings.save)
        return tally.summary(backtest.finish(engine.learner, feed, tally) if backtest else None)


def _require_classes(target: "Target | None", ended: bool = False) -> None:
    """Stop on a target that cannot be learned. The daemon would go on without it."""
    if target is None:
        return
    if target.refusal:
        raise InputError(target.refusal)
    if ended and not target.ready:
        raise InputError(f"no record has had the target {target.options.target!r}")

"""The `anydensity` command. Commands import heavy modules when they run, so `--help` is quick."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import anydensity
from anydensity._api.base import InputError
from streamer._cli import (
    cocluster,
    fit,
    grid,
    inspect,
    oncall,
    produce,
    query,
    replay,
    schema,
    score,
    serve,
    spark,
)
from streamer._config import logs

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"anydensity {anydensity.__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_show_version, help="Show the version and exit.")


@app.callback()
def _root(version: Annotated[bool, _VERSION] = False) -> None:
    """Learn the joint probability density of a telemetry feed as it arrives."""


# One line for each command, in the order that --help lists them: app.command()(module.name)
app.command()(serve.demo)
app.command()(serve.serve)
app.command()(replay.replay)
app.command()(fit.fit)
app.command()(score.score)
app.command()(schema.schema)
app.command()(grid.grid)
app.command()(cocluster.cocluster)
app.command()(inspect.inspect)
app.command()(query.query)
app.command()(oncall.accept)
app.command()(oncall.pause)
app.command()(oncall.resume)
app.command()(produce.produce)
app.command()(spark.spark)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, 2 for a wrong call, setting or input, or 1 for another failure."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    logs.configure()
    try:
        return int(app(arguments or ["--help"], "anydensity", standalone_mode=False) or 0)
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)
    except InputError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(str(error), 1)


def _fail(message: str, status: int) -> int:
    print(f"anydensity: {logs.one_line(message)}", file=sys.stderr)
    return status

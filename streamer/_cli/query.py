"""`anydensity query`: the HTTP routes from a shell, against a daemon or a model file."""

import re
from contextlib import closing
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path
from typing import Annotated, Any

import typer

from anydensity._api.base import InputError
from streamer._cli.oncall import call
from streamer._cli.output import show
from streamer._client import DEFAULT_URL
from streamer._http.conditions import DEFAULT_HORIZON, levels, pairs

_RECORDS, _CONDITIONS = ("given", "records"), ("given", "key", "time")
# The options that each route takes.
_ROUTES = {
    "score": _RECORDS,
    "explain": (*_RECORDS, "most"),
    "predict": (*_RECORDS, "fields", "quantiles"),
    "marginal": (*_CONDITIONS, "fields", "quantiles", "points"),
    "sample": (*_CONDITIONS, "n", "seed"),
    "modes": (*_CONDITIONS, "most"),
    "forecast": ("fields", "key", "horizon", "quantiles", "above", "below"),
    "model": (),
    "anomalies": (),
    "incidents": ("state", "key", "search", "since", "limit", "offset"),
    "incident": ("incident",),
    "keys": ("search", "state", "limit", "offset"),
    "history": ("key", "fields"),
    "grid": ("positive",),
}
_NAMES = ["incidents/N" if name == "incident" else name for name in _ROUTES]


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def query(
    route: Annotated[str, typer.Argument(metavar="ROUTE", help=", ".join(_NAMES) + ".")],
    url: Annotated[
        str | None, _option("URL", f"A daemon; {DEFAULT_URL} by default.", "--url")
    ] = None,
    model: Annotated[str | None, _option("MODEL", "A model file, in its place.", "--model")] = None,
    given: Annotated[
        list[str] | None, _option("A=1,B=2", "Known fields, or a JSON object.")
    ] = None,
    records: Annotated[str | None, _option("FILE", "A file of records, in its place.")] = None,
    fields: Annotated[
        list[str] | None, _option("A,B", "The fields to predict, forecast or draw.")
    ] = None,
    key: Annotated[str | None, _option("VALUE", "Whose density to ask.")] = None,
    time: Annotated[str | None, _option("WHEN", "ISO 8601, or a Unix time.")] = None,
    quantiles: Annotated[str | None, _option("0.05,0.95", "The levels to give.")] = None,
    horizon: Annotated[
        str | None, _option("TIME", f"How far to forecast; {DEFAULT_HORIZON} by default.")
    ] = None,
    above: Annotated[float | None, _option("LIMIT", "Forecast when fields rise to this.")] = None,
    below: Annotated[float | None, _option("LIMIT", "Forecast when they fall to this.")] = None,
    points: Annotated[int | None, _option("N", "Mesh points on each numeric axis.")] = None,
    most: Annotated[int | None, _option("N", "The most fields to blame, or modes.")] = None,
    n: Annotated[int | None, _option("N", "Records to draw.", "--n", "-n")] = None,
    seed: Annotated[int | None, _option("N", "Makes a sample repeatable.")] = None,
    state: Annotated[
        str | None, _option("STATE", "Of incidents or keys: open, say.", "--state")
    ] = None,
    search: Annotated[str | None, _option("TEXT", "A part of a key's name.")] = None,
    since: Annotated[str | None, _option("WHEN", "A time, or an age such as 24h.")] = None,
    limit: Annotated[int | None, _option("N", "The most incidents or keys to list.")] = None,
    offset: Annotated[int | None, _option("N", "How many to skip.")] = None,
    positive: Annotated[str | None, _option("CLASS", "Rank a grid's cells by lift.")] = None,
) -> None:
    """Ask a daemon or a model file a question, and print the route's JSON."""
    asked = {name: value for name, value in locals().items() if value is not None}
    route = route.removeprefix("/").removeprefix("v1/")
    if match := re.fullmatch(r"incidents/(\d{1,18})", route):
        route, asked["incident"] = "incident", int(match[1])
    elif route not in _NAMES or route == "incidents/N":
        raise InputError(f"ROUTE is {route!r}: expected one of {', '.join(_NAMES)}")
    for name in sorted(asked.keys() - {"route", "url", "model", *_ROUTES[route]}):
        part = name in _CONDITIONS and "records" in _ROUTES[route]
        hint = "; put that field in --given, as in a record" if part else ""
        raise InputError(f"`query {route}` takes no --{name}{hint}")
    if url is not None and model is not None:
        raise InputError("--url and --model exclude each other")
    if route == "marginal" and not fields:
        raise InputError("`query marginal` needs --fields")
    question = _Question(route, {name: asked[name] for name in _ROUTES[route] if name in asked})
    reply = question.ask_daemon(url) if model is None else question.ask_file(model)
    if given and "results" in reply:
        _check(pairs(given), reply["results"][0])
    import msgspec  # writes null for a number that is not finite, as the daemon does

    show(msgspec.json.format(msgspec.json.encode(reply)).decode())


def _check(given: dict[str, Any], result: dict[str, Any]) -> None:
    """A route passes over what it cannot read in a record. In a typed one, that is a mistake."""
    from anydensity._api.data import label

    for name in result["unknown"]:
        raise InputError(f"--given: {name!r} is not a field of this model")
    for name in result["missing"]:
        if label(given.get(name)) is not None:
            raise InputError(f"--given: {name!r} cannot be {given[name]!r}; expected a number")


@dataclass
class _Question:
    route: str
    options: dict[str, Any]

    def ask_daemon(self, url: str | None) -> dict[str, Any]:
        options = dict(self.options)
        if "quantiles" in options:
            options["quantiles"] = levels(options["quantiles"])
        if "records" in _ROUTES[self.route]:
            options["records"] = self._records()
            options.pop("given", None)
        elif "given" in options:
            options["given"] = pairs(options["given"])
        return dict(call(url, methodcaller(self.route, **options), "--url or --model"))

    def ask_file(self, path: str) -> dict[str, Any]:
        from anydensity._api.data import Table
        from anydensity._api.model import Snapshot, modelfile
        from anydensity._api.queries import LEVELS
        from streamer._engine.view import View
        from streamer._http import answers
        from streamer._http.parameters import Conditions

        learner, extra = modelfile.read(Path(path))
        view, get = View(Snapshot.of(learner)), self.options.get
        view.id = view.description["snapshot_id"] = extra.get("snapshot_id", view.id)
        conditions = Conditions(get("key"), get("time"), get("given"))
        named = levels(get("quantiles", ""))
        wanted = named or LEVELS
        match self.route:
            case "model":
                return view.description
            case "anomalies":
                raise InputError("a model file holds no alerts; ask a daemon, with --url")
            case "incidents" | "incident" | "keys" | "history":
                raise InputError(f"a model file holds no {self.route}; ask a daemon, with --url")
            case "grid" if view.snapshot.target:
                return {"snapshot_id": view.id} | view.snapshot.target.describe(get("positive"))
            case "grid":
                raise InputError(f"{path} was learned without --target")
            case "marginal":
                return answers.marginal(view, conditions, get("fields", []), get("points"), wanted)
            case "sample":
                return answers.sample(view, conditions, get("n", 1), get("seed"))
            case "modes":
                return answers.modes(view, conditions, get("most", 8))
            case "forecast":
                fields, horizon = get("fields", []), get("horizon", DEFAULT_HORIZON)
                limits = get("above"), get("below")
                return answers.forecast(view, fields, horizon, named, get("key"), *limits)
        table = Table.from_records(self._records())
        if self.route == "predict":
            return answers.predict(view, table, get("fields", []), wanted)
        if self.route == "explain":
            return answers.explain(view, table, get("most"))
        if not (view.snapshot.ready or view.snapshot.target):
            raise InputError(f"{path} was saved during warm-up, so it cannot score yet")
        return answers.score(view, table)

    def _records(self) -> list[dict[str, Any]]:
        if "records" not in self.options:
            if "given" not in self.options and self.route != "predict":
                raise InputError(f"`query {self.route}` needs --given or --records")
            return [pairs(self.options.get("given", []))]
        if "given" in self.options:
            raise InputError("--given and --records exclude each other")
        from streamer._files.reading import read_tables
        from streamer._http.answers import MAX_RECORDS

        found: list[dict[str, Any]] = []
        with closing(read_tables(self.options["records"])) as tables:
            for table in filter(None, tables):
                if len(found) + table.size > MAX_RECORDS:
                    raise InputError(f"--records: the file is over the limit of {MAX_RECORDS} rows")
                cells = {name: column.tolist() for name, column in table.columns.items()}
                found += [
                    {name: it[row] for name, it in cells.items()} for row in range(table.size)
                ]
        return found

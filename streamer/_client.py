"""A client for the daemon's HTTP routes. It needs only the standard library."""

import json
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

DEFAULT_URL = "http://127.0.0.1:8750"

Records = Iterable[Mapping[str, Any]]
Given = Mapping[str, Any] | None
Names = str | Sequence[str]


class ClientError(Exception):
    """The daemon refused a request. `status` is the HTTP status, and `detail` the cause.

    With a daemon at `url` that has no target:

    >>> try:
    ...     Client(url).grid()
    ... except ClientError as error:
    ...     print(error.status, error.detail)
    404 target: there is none; start the daemon with --target FIELD
    """

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}"


class Client:
    """Calls a daemon. Each method returns its route's JSON reply, and any thread may call it.

    A refusal raises `ClientError`, and a daemon that cannot be reached raises `OSError`.

    With a new `anydensity serve` at `url`, such as "http://127.0.0.1:8750":

    >>> import random
    >>> rng = random.Random(0)
    >>> loads = [rng.gauss(50, 10) for _ in range(1000)]
    >>> records = [{"cpu": cpu, "watts": rng.gauss(2 * cpu, 3)} for cpu in loads]
    >>> client = Client(url)
    >>> client.send(records, sync=True)
    {'accepted': 1000, 'rejected': 0}
    >>> reply = client.score([{"cpu": 50, "watts": 100}, {"cpu": 50, "watts": 160}])
    >>> [result["anomaly"] for result in reply["results"]]
    [False, True]
    """

    def __init__(
        self, url: str = DEFAULT_URL, *, token: str | None = None, timeout: float = 120
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError(f"expected a URL such as http://127.0.0.1:8750, not {url!r}")
        self._url, self._token, self._timeout = url.rstrip("/"), token, timeout

    def score(self, records: Records) -> dict[str, Any]:
        """`{"snapshot_id", "results"}`, with one result for each record. Nothing is learned."""
        return self._json("/v1/score", records)

    def send(self, records: Records, *, sync: bool = False) -> dict[str, Any]:
        """Have records learned. With `sync`, wait until they are learned and visible."""
        return self._json("/v1/records?sync=true" if sync else "/v1/records", records)

    def model(self) -> dict[str, Any]:
        """The model's state, counts, fields and members."""
        return self._json("/v1/model")

    def explain(self, records: Records, *, most: int | None = None) -> dict[str, Any]:
        """Each result's `fields`, most to blame first, with what was expected given the others."""
        return self._json(_route("explain", most=most), records)

    def predict(
        self, records: Records, fields: Names = (), *, quantiles: Sequence[float] | None = None
    ) -> dict[str, Any]:
        """`fields` given each record's others; by default, those that it lacks."""
        return self._json("/v1/predict", records, fields=fields, quantiles=quantiles)

    def marginal(
        self,
        fields: Names,
        *,
        given: Given = None,
        key: Names | None = None,
        time: Any = None,
        points: int | None = None,
        quantiles: Sequence[float] | None = None,
    ) -> dict[str, Any]:
        """The density of one or two fields on a mesh, and their quantiles."""
        levels = _levels(quantiles)
        route = _route("marginal", given, key, time, fields=fields, points=points, quantiles=levels)
        return self._json(route)

    def sample(
        self,
        n: int = 1,
        *,
        seed: int | None = None,
        given: Given = None,
        key: Names | None = None,
        time: Any = None,
    ) -> dict[str, Any]:
        """`{"snapshot_id", "records"}`, drawn from the density."""
        return self._json(_route("sample", given, key, time, n=n, seed=seed))

    def modes(
        self, most: int = 8, *, given: Given = None, key: Names | None = None, time: Any = None
    ) -> dict[str, Any]:
        """`{"snapshot_id", "modes"}`: the main clusters, largest first."""
        return self._json(_route("modes", given, key, time, most=most))

    def forecast(
        self,
        fields: Names = (),
        horizon: float | str | timedelta | None = None,
        quantiles: Sequence[float] | None = None,
        key: Names | None = None,
        *,
        above: float | None = None,
        below: float | None = None,
    ) -> dict[str, Any]:
        """`{"snapshot_id", "times", "fields"}`: quantiles at each of a key's next steps."""
        ahead = horizon.total_seconds() if isinstance(horizon, timedelta) else horizon
        asked = {"fields": fields, "horizon": ahead, "quantiles": _levels(quantiles)}
        return self._json(_route("forecast", None, key, above=above, below=below, **asked))

    def anomalies(self) -> dict[str, Any]:
        """`{"anomalies"}`: recent alerts with their explanations, newest first."""
        return self._json("/v1/anomalies")

    def incidents(
        self,
        *,
        state: str | None = None,
        key: Names | None = None,
        search: str | None = None,
        since: Any = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> dict[str, Any]:
        """`{"incidents", "total"}`, newest first. `state` is "open" or "resolved"."""
        since = since.isoformat() if hasattr(since, "isoformat") else since
        asked = {"state": state, "search": search, "since": since, "limit": limit, "offset": offset}
        return self._json(_route("incidents", None, key, **asked))

    def incident(self, incident: int) -> dict[str, Any]:
        """One, with the `series` of its fields' values and expected ranges."""
        return self._json(f"/v1/incidents/{int(incident)}")

    def accept(self, incident: int) -> dict[str, Any]:
        """Resolve it, and have it learned as the new normal."""
        return self._post(f"/v1/incidents/{int(incident)}/accept")

    def keys(
        self,
        *,
        search: str | None = None,
        state: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> dict[str, Any]:
        """`{"keys", "total"}`: those with an open incident first, and then the strangest."""
        return self._json(_route("keys", search=search, state=state, limit=limit, offset=offset))

    def history(self, key: Names | None = None, fields: Names = ()) -> dict[str, Any]:
        """A key's latest values, with their expected ranges."""
        return self._json(_route("history", None, key, fields=fields))

    def pause(
        self, key: Names | None = None, duration: float | str | timedelta | None = None
    ) -> dict[str, Any]:
        """Begin a maintenance window. With neither argument, only stop learning."""
        length = duration.total_seconds() if isinstance(duration, timedelta) else duration
        return self._post(_route("admin/pause", None, key, **{"for": length}))

    def resume(self, key: Names | None = None) -> dict[str, Any]:
        """End a key's maintenance; without one, a pause or the window that covers all keys."""
        return self._post(_route("admin/resume", None, key))

    def grid(self, *, positive: str | None = None) -> dict[str, Any]:
        """The current supervised grid, with cells ranked by lift for `positive`."""
        return self._json(_route("grid", positive=positive))

    def snapshot(self) -> bytes:
        """The model file, which `anydensity.load` reads once it is saved."""
        return self._call("/v1/snapshot")

    def _json(self, route: str, records: Records | None = None, **more: Any) -> dict[str, Any]:
        return dict(json.loads(self._call(route, records, **more)))

    def _post(self, route: str) -> dict[str, Any]:
        request = urllib.request.Request(self._url + route, method="POST")
        return dict(json.loads(self._send(request)))

    def _call(self, route: str, records: Records | None = None, **more: Any) -> bytes:
        if isinstance(records, Mapping) or hasattr(records, "columns"):
            raise TypeError("expected a list of dicts: [record], or frame.to_dict('records')")
        request = urllib.request.Request(self._url + route)
        if records is not None:
            request.data = json.dumps({"records": list(records)} | more, default=_plain).encode()
            request.add_header("Content-Type", "application/json")
        return self._send(request)

    def _send(self, request: urllib.request.Request) -> bytes:
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with urllib.request.urlopen(request, timeout=self._timeout) as reply:
                return bytes(reply.read())
        except urllib.error.HTTPError as error:
            with error:
                ours = error.headers.get_content_type() == "application/json"
                detail = json.load(error).get("detail") if ours else None
            raise ClientError(error.code, detail or error.reason) from None


def _route(
    name: str, given: Given = None, key: Names | None = None, time: Any = None, **more: Any
) -> str:
    query = more | {
        "given": None if given is None else json.dumps(given, default=_plain),
        "key": ",".join(map(str, key)) if isinstance(key, list | tuple) else key,
        "time": time.isoformat() if hasattr(time, "isoformat") else time,
    }
    present = {name: value for name, value in query.items() if value is not None}
    return f"/v1/{name}?{urllib.parse.urlencode(present, doseq=True)}"


def _levels(quantiles: Sequence[float] | None) -> str | None:
    return None if quantiles is None else ",".join(map(str, quantiles))


def _plain(value: Any) -> Any:
    """Mappings, dates, and NumPy's scalars and arrays, as JSON data."""
    if isinstance(value, Mapping):
        return dict(value)
    for method in ("isoformat", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"a record cannot hold a value of type {type(value).__name__}")

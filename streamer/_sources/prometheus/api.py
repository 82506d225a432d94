"""Prometheus's query API. It follows no redirect and uses no proxy, so secrets go only there."""

import base64
import http.client
import logging
import ssl
from contextlib import closing
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec

from anydensity._api.base import InputError
from streamer._config import secrets
from streamer._config.logs import one_line
from streamer._config.settings import Settings, secret, token

TIMEOUT_SECONDS = 60.0
CONNECT_SECONDS = 3.0
MAX_REPLY_BYTES = 32 << 20
_SCHEMES = {"prometheus": False, "prometheus+http": False, "prometheus+https": True}
_FORM = "prometheus://HOST:PORT[/PREFIX], or prometheus+https://…"
# How Prometheus, VictoriaMetrics, Thanos and Mimir say that a query asks for too much.
_LIMITS = ("too many", "exceed", "maximum", "limit", "more than", "not enough memory", "timed out")

log = logging.getLogger(__name__)


class Unreachable(Exception):
    """The server may answer later. Says why it has not."""


class TooMuch(Unreachable):
    """It may answer for a shorter range."""


class Refused(Unreachable):
    """It is likely that a setting is wrong."""


class Series(msgspec.Struct):
    metric: dict[str, str] = {}
    values: list[tuple[float, str]] = []


class _Data(msgspec.Struct):
    result: Any = None


class Reply(msgspec.Struct, rename="camel"):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False

    @property
    def gap(self) -> str | None:
        """Why data may be missing. PromQL's own remarks on a query say nothing of that."""
        others = [it for it in self.warnings or () if not it.startswith("PromQL ")]
        if others:
            return _short(others[0])
        return "some of its stores are down" if self.is_partial else None

    def series(self) -> list[Series]:
        try:
            return msgspec.convert((self.data and self.data.result) or [], list[Series])
        except msgspec.ValidationError:
            raise Unreachable("its answer is not a range of series") from None


def is_prometheus(source: str | None) -> bool:
    scheme, separator, _ = (source or "").partition("://")
    return bool(separator) and scheme.lower().startswith("prometheus")


class Api:
    def __init__(self, url: str, settings: Settings) -> None:
        if "@" in url:  # said without the URL, which would put a password in the log
            raise InputError("a Prometheus address takes no user name; use --prometheus-user")
        try:
            parts = urlsplit(url)
            secure, self._host = _SCHEMES[parts.scheme], parts.hostname or ""
            self._port = parts.port or (443 if secure else 9090)
            sound = self._host and not (parts.query or parts.fragment)
        except (ValueError, KeyError):
            sound = False
        if not (sound and url.isascii() and url.isprintable() and " " not in url):
            raise InputError(f"the address of Prometheus must be {_FORM}")
        self.url, self._base = url, parts.path.rstrip("/")
        self._tls = _tls(settings, secure)
        self._headers = {"Content-Type": "application/x-www-form-urlencoded"} | _login(settings)
        if "Authorization" in self._headers and not secure:
            log.warning("without prometheus+https://, the password or token is sent readable")

    def instant(self, query: str) -> Reply:
        return self._ask("query", {"query": query}, TIMEOUT_SECONDS / 4)

    def range(self, query: str, start: int, end: int, step: int) -> Reply:
        """In milliseconds. Without `nocache`, VictoriaMetrics would move the steps."""
        times = {"start": f"{start / 1000:.3f}", "end": f"{end / 1000:.3f}", "step": step / 1000}
        return self._ask("query_range", {"query": query, "nocache": 1} | times, TIMEOUT_SECONDS)

    def _ask(self, route: str, form: dict[str, Any], timeout: float) -> Reply:
        status, body = self._post(f"{self._base}/api/v1/{route}", urlencode(form), timeout)
        if len(body) > MAX_REPLY_BYTES:
            raise TooMuch(f"its answer is over {MAX_REPLY_BYTES >> 20} MiB")
        if status in (401, 403):
            hint = "check --prometheus-user and its password, or ANYDENSITY_PROMETHEUS_TOKEN"
            raise Refused(f"it answered {status}; {hint}")
        try:
            reply = msgspec.json.decode(body, type=Reply)
        except (ValueError, RecursionError):
            kind = Unreachable if status >= 500 or status == 429 else Refused
            raise kind(f"it answered {status}, and not as Prometheus does") from None
        if reply.status == "success":
            return reply
        why = f"it answered {status}: {_short(reply.error)}"
        if status != 429 and any(it in reply.error.lower() for it in _LIMITS):
            raise TooMuch(why)
        raise (Refused if status in (400, 404, 422) else Unreachable)(why)

    def _post(self, path: str, form: str, timeout: float) -> tuple[int, bytes]:
        try:
            with closing(self._connection()) as connection:
                connection.connect()
                connection.sock.settimeout(timeout)
                connection.request("POST", path, form, self._headers)
                reply = connection.getresponse()
                body = reply.read(MAX_REPLY_BYTES + 1)
        except ssl.SSLCertVerificationError as error:
            raise Refused(f"{error.verify_message}; check --prometheus-ca") from None
        except TimeoutError:
            raise TooMuch("it did not answer in time") from None
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(getattr(error, "strerror", None) or type(error).__name__) from None
        if reply.length and len(body) <= MAX_REPLY_BYTES:
            raise Unreachable("its answer was cut short")
        return reply.status, body

    def _connection(self) -> http.client.HTTPConnection:
        if self._tls:
            return http.client.HTTPSConnection(
                self._host, self._port, timeout=CONNECT_SECONDS, context=self._tls
            )
        return http.client.HTTPConnection(self._host, self._port, timeout=CONNECT_SECONDS)


def _tls(settings: Settings, secure: bool) -> ssl.SSLContext | None:
    ca, cert, key = settings.prometheus_ca, settings.prometheus_cert, settings.prometheus_key
    if key and not cert:
        raise InputError("--prometheus-key needs --prometheus-cert")
    if (ca or cert) and not secure:
        raise InputError("--prometheus-ca and --prometheus-cert need prometheus+https://")
    return secrets.tls_context(ca, cert, key, secret("PROMETHEUS_KEY_PASSWORD")) if secure else None


def _login(settings: Settings) -> dict[str, str]:
    bearer, user = token(name="PROMETHEUS_TOKEN"), settings.prometheus_user
    if bearer and user:
        raise InputError(
            "both --prometheus-user and ANYDENSITY_PROMETHEUS_TOKEN are set; choose one"
        )
    if user:
        login = f"{user}:{secrets.required('PROMETHEUS_PASSWORD', '--prometheus-user')}"
        return {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
    return {"Authorization": f"Bearer {bearer}"} if bearer else {}


def _short(text: str) -> str:
    return one_line(text[:300])

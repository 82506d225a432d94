"""`anydensity accept`, `pause` and `resume`: what someone on call tells a daemon."""

import json
from collections.abc import Callable
from typing import Annotated, Any

import typer

from anydensity._api.base import InputError
from streamer._cli.output import show
from streamer._client import DEFAULT_URL, Client, ClientError

Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help=f"A daemon; {DEFAULT_URL} by default.")
]
Key = Annotated[str | None, typer.Option(metavar="VALUE", help="One key; by default, all.")]


def accept(
    incident: Annotated[int, typer.Argument(metavar="N", help="Its number.")], url: Url = None
) -> None:
    """Resolve an incident, and learn it as the new normal."""
    show(json.dumps(call(url, lambda client: client.accept(incident)), indent=2))


def pause(
    key: Key = None,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="TIME", help="How long, such as 2h.")
    ] = None,
    url: Url = None,
) -> None:
    """Begin a maintenance window. With no option, only stop learning, until `resume`."""
    show(json.dumps(call(url, lambda client: client.pause(key, duration)), indent=2))


def resume(key: Key = None, url: Url = None) -> None:
    """End a maintenance window or a pause."""
    show(json.dumps(call(url, lambda client: client.resume(key)), indent=2))


def call(url: str | None, request: Callable[[Client], dict[str, Any]], other: str = "--url") -> Any:
    """A daemon's reply, with each failure as a command's. `other` names the way to another."""
    from streamer._config.settings import token

    url, bearer = DEFAULT_URL if url is None else url, token()
    try:
        client = Client(url, token=bearer)
    except ValueError as error:
        raise InputError(f"--url: {error}") from None
    try:
        return request(client)
    except ClientError as error:
        raise (InputError if error.status < 500 else OSError)(error.detail) from None
    except json.JSONDecodeError:
        raise InputError(f"--url: the server at {url} is not anydensity") from None
    except OSError as error:
        cause = getattr(error, "reason", error)
        raise OSError(f"cannot reach {url}: {cause}; {other} names another") from None

"""`anydensity spark`: checks that the settings work on Spark, and starts the driver."""

from dataclasses import replace
from typing import Annotated

import typer

from anydensity._api.base import InputError
from streamer._cli.options import ASSEMBLY, KAFKA, LEARNING, READING, SERVING, with_settings
from streamer._cli.serve import prepare_process
from streamer._config.settings import Settings

_MASTER = "Spark's master, such as spark://HOST:7077, yarn or 'local[4]'."
_CONF = "A setting of Spark's; repeatable."
_BATCH = "The most messages in a micro-batch."


@with_settings(SERVING, ASSEMBLY, READING, LEARNING, KAFKA)
def spark(
    settings: Settings,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="kafka://HOST:PORT/TOPIC")],
    master: Annotated[str, typer.Option(metavar="URL", help=_MASTER)],
    conf: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help=_CONF)] = None,
    max_batch: Annotated[int, typer.Option(metavar="N", min=1, help=_BATCH)] = 250_000,
) -> None:
    """Run the daemon's job on a Spark cluster, for a feed that one machine cannot keep up with."""
    settings = replace(settings, source=source)
    _refuse_unsupported(settings)
    pairs = [text.partition("=") for text in conf or ()]
    for name, equals, _ in pairs:
        if not (name and equals):
            raise InputError(f"--conf is {name!r}: expected KEY=VALUE")
    prepare_process(settings, source)

    from streamer._spark import driver

    driver.run(settings, master, {name: value for name, _, value in pairs}, max_batch)


def _refuse_unsupported(settings: Settings) -> None:
    options = settings.options
    if "://" not in str(settings.source) or str(settings.source).startswith("prometheus"):
        raise InputError(f"spark reads a Kafka topic, not {settings.source!r}; use serve or replay")
    if not settings.state:
        raise InputError("spark needs --state DIR, for its checkpoints and the model's")
    unsupported = {
        "--target": options.target,
        "--model": settings.model,
        "--replica-of": settings.replica_of,
        f"--alert-rate {options.alert_rate}": options.alerts.per_second,
        "--memory without --key": options.memory and not options.key,
        "--kafka-cert": settings.kafka_cert,
    }
    for name, given in unsupported.items():
        if given:
            raise InputError(f"{name} does not work on Spark; leave it out, or use serve")

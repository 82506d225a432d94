"""What `replay`, `schema` and `score` read."""

from collections.abc import Collection
from dataclasses import replace

from streamer._config.settings import Settings
from streamer._kafka import address
from streamer._kafka.security import security_of
from streamer._sources.base import Source
from streamer._sources.file import FileSource
from streamer._sources.prometheus.api import is_prometheus
from streamer._sources.prometheus.source import PrometheusSource


def open_input(
    place: str, settings: Settings, as_text: Collection[str] = (), required: Collection[str] = ()
) -> Source:
    """Ready to be read. Only a file of ordinary records must have the `required` columns."""
    source: Source
    if is_prometheus(place):
        source = PrometheusSource(settings, place, patient=False)
    elif place.startswith(address.SCHEME):
        from streamer._cli.topic import HeldTopic  # loads the Kafka client

        topic = address.parse(place, security_of(settings))
        source = HeldTopic.of(replace(settings, start="earliest"), topic)
    else:
        source = FileSource(place, as_text, () if settings.window else required, settings)
    try:
        source.identity()
        source.seek({})
    except BaseException:
        source.close()
        raise
    return source

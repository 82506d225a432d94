"""What `replay`, `schema` and `score` read."""

from collections.abc import Collection

from anydensity._api.base import InputError
from streamer._config.settings import Settings
from streamer._sources.file import FileSource
from streamer._sources.prometheus.api import is_prometheus
from streamer._sources.prometheus.source import PrometheusSource


def open_input(
    place: str, settings: Settings, as_text: Collection[str] = (), required: Collection[str] = ()
) -> FileSource | PrometheusSource:
    """Ready to be read. Only a file of ordinary records must have the `required` columns."""
    source: FileSource | PrometheusSource
    if is_prometheus(place):
        source = PrometheusSource(settings, place, patient=False)
    elif place.startswith("kafka://"):
        raise InputError(f"this command reads no topic; use serve {place} --until-end")
    else:
        source = FileSource(place, as_text, () if settings.window else required, settings)
    source.identity()
    source.seek({})
    return source

"""river's ADWIN, without its package, whose other detectors take most of a second to import."""

from importlib import machinery, util
from typing import Any


def _load() -> Any:
    package: Any = util.find_spec("river.drift")
    spec: Any = machinery.PathFinder.find_spec(
        "river.drift.adwin", package.submodule_search_locations
    )
    module = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ADWIN


ADWIN = _load()

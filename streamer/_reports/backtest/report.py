"""A finished recording as a summary, and as one HTML file that loads nothing."""

import base64
import hashlib
import math
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2

import anydensity
from anydensity._api.data import key_fields
from streamer._oncall.listing import name_of
from streamer._reports import wording
from streamer._reports.backtest import tables
from streamer._reports.backtest.axis import Axis
from streamer._reports.backtest.coverage import WEEK
from streamer._reports.backtest.labels import Label
from streamer._reports.backtest.matching import GRACE_STEPS, Matching, Result, match
from streamer._reports.backtest.recording import MAX_PLOTTED, Incident, Recording

MAX_LABELS = 2000  # that are listed
_STYLES = "uplot/uPlot.min.css", "theme.css", "band.css", "backtest/report.css"
_SCRIPTS = "uplot/uPlot.iife.min.js", "band.js", "backtest/report.js"
_UNJUDGED: tuple[Result, ...] = "outside the span", "unknown key"


class Report:
    def __init__(self, recording: Recording, labels: Sequence[Label] | None = None) -> None:
        self._incidents, self._coverage = recording.incidents, recording.coverage
        self._options, self._axis = recording.options, Axis(bool(recording.options.time))
        self._matching: Matching | None = None
        if labels is not None:
            self._matching = match(labels, self._incidents, self._coverage, self._options)

    def summary(self) -> dict[str, str]:
        """What the labels add to the command's own."""
        if not (matching := self._matching):
            return {}
        results, verdicts = matching.results, matching.verdicts
        unjudged = ", ".join(f"{results[it]:,} {it}" for it in _UNJUDGED if results[it])
        lines = {"labels": f"{len(matching.outcomes):,}"}
        if unjudged:
            lines["not judged"] = f"{len(matching.outcomes) - matching.judged:,} ({unjudged})"
        lines["caught"] = f"{results['caught']:,}"
        if results["already open"]:
            lines["already open"] = f"{results['already open']:,}"
        lines["missed"] = f"{results['missed']:,}"
        lines["false incidents"] = f"{verdicts.count('false'):,}"
        if repeats := verdicts.count("repeat"):
            lines["repeat incidents"] = f"{repeats:,}"
        if delays := matching.delays:
            lines["median delay"], lines["longest delay"] = map(self._axis.length, delays)
        return lines

    def html(
        self,
        source: str,
        counts: Mapping[str, str],
        settings: Mapping[str, str],
        warning: str | None = None,
    ) -> bytes:
        """`counts` and `settings` are shown as they are. The `warning` is about the labels."""
        matching, coverage = self._matching, self._coverage
        verdicts = matching.verdicts if matching else [None] * len(self._incidents)
        listed = [it for it in zip(self._incidents, verdicts, strict=True) if it[0].details]
        style, script = _joined(_STYLES), _joined(_SCRIPTS)
        text = self._template().render(
            {"source": source, "counts": counts, "settings": settings, "warning": warning},
            version=anydensity.__version__,
            style=style,
            script=script,
            policy=_policy(style, script),
            axis=self._axis,
            keyed=bool(self._options.key),
            coverage=coverage,
            scored=coverage.first <= coverage.last,
            rate=self._rate(),
            incidents=self._incidents,
            listed=listed[::-1],
            linked={it.number for it, _ in listed},
            unplotted=sum(bool(it.details and it.details.plots is None) for it, _ in listed),
            most_plotted=MAX_PLOTTED,
            by_key=tables.by_key(self._incidents, coverage, self._axis.timed),
            matching=matching,
            **self._of_labels(matching) if matching else {},
        )
        return text.encode(errors="replace")  # a file's name need not be Unicode

    def _of_labels(self, matching: Matching) -> dict[str, Any]:
        """Of too many labels, those that were not caught are listed first."""
        some = sorted(matching.outcomes, key=lambda it: it.result == "caught")[:MAX_LABELS]
        judged = (it.label for it in matching.outcomes if it.result not in _UNJUDGED)
        return {
            "outcomes": sorted(some, key=lambda it: it.label.start),
            "label_marks": tables.marks(((it.start, it.end) for it in judged), self._coverage),
            "grace_steps": GRACE_STEPS,
        }

    def _rate(self) -> float | None:
        """Incidents for each key and week. Less than a day of records says little about it."""
        coverage = self._coverage
        lengths = (coverage.spans[:, 1] - coverage.spans[:, 0]).clip(0)
        if not (self._axis.timed and coverage.all_keys and lengths.max(initial=0) >= WEEK / 7):
            return None
        return len(self._incidents) * WEEK / float(lengths.sum())

    def _template(self) -> jinja2.Template:
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters |= {
            "counted": wording.counted,
            "number": lambda value: wording.numbers(value)[0],
            "key_name": lambda key: name_of(key_fields(key, self._options)) or "(no key)",
            "blame": _blame,
            "span": _span,
        }
        return environment.from_string(_joined(["backtest/report.html"]))


def _blame(field: Mapping[str, Any]) -> dict[str, str]:
    """A blamed field's value and what was expected, in words."""
    value, expected = field["value"], field["expected"]
    if "probabilities" in expected:
        usual = ", ".join(f"{name} ({it:.0%})" for name, it in expected["probabilities"].items())
        return {"value": "a new value" if value is None else value, "expected": usual}
    value, low, high = wording.numbers(value, expected["low"], expected["high"])
    return {"value": value, "expected": low if low == high else f"{low} to {high}"}


def _span(incident: Incident) -> dict[str, float | None]:
    end = incident.closed if math.isfinite(incident.closed) else None
    return {"start": incident.start, "opened": incident.opened, "end": end}


def _joined(names: Sequence[str]) -> str:
    folder = resources.files("streamer._reports")
    return "\n".join(folder.joinpath(name).read_text(encoding="utf-8") for name in names)


def _policy(style: str, script: str) -> str:
    """It allows this style and this script, and nothing else."""
    style, script = (
        base64.b64encode(hashlib.sha256(it.encode()).digest()).decode() for it in (style, script)
    )
    own = f"style-src 'sha256-{style}'; script-src 'sha256-{script}'"
    return f"default-src 'none'; {own}; base-uri 'none'; form-action 'none'"

"""Counts what became of a file's rows, for a command's final summary."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from anydensity._api.base import InputError
from anydensity._api.data import FILTERED, Table, Vocabulary
from anydensity._api.model import Scores
from streamer._files.reading import label
from streamer._sinks.scorefile import accepted_predictions


class Tally:
    def __init__(self) -> None:
        self.rows = self.scored = self.alerts = self.incidents = self.filtered = 0
        self.rejected: Counter[str] = Counter()
        self._total = self._loss = 0.0
        self._labelled = self._correct = 0

    def add(self, scores: Scores) -> None:
        scored = scores.log_density[~np.isnan(scores.log_density)]
        self.rows += len(scores.log_density)
        self.scored += len(scored)
        self.alerts += int(scores.anomaly.sum())
        self.incidents += sum(it.event == "opened" for it in scores.events)
        self.rejected.update(scores.rejected.values())
        self.filtered += self.rejected.pop(FILTERED, 0)
        self._total += float(scored.sum())

    def add_predictions(self, table: Table, scores: Scores, target: str) -> None:
        """Add the log-loss and accuracy of the predictions, on the rows that have the target."""
        predictions, column = accepted_predictions(scores), table.columns.get(target)
        if predictions is None or column is None or not predictions.classes:
            return
        codes = Vocabulary(list(predictions.classes)).encode(column) - 1  # -1 for another class
        labelled = ~np.isnan(codes + predictions.probabilities[:, -1])
        rows, places = predictions.probabilities[labelled], codes[labelled].astype(np.int64)
        given = rows[np.arange(len(rows)), places]
        self._loss -= float(np.log(np.where(given > 0, given, rows[:, -1])).sum())
        self._correct += int((rows[:, :-1].argmax(axis=1) == places).sum())
        self._labelled += len(rows)

    def reasons(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.rejected.most_common())

    def require_records(self, file: str) -> None:
        if self.rows == self.rejected.total() + self.filtered:
            if self.filtered:
                raise InputError(f"no record of {label(file)} matches --where") from None
            cause = f" that can be read ({self.reasons()})" if self.rows else ""
            raise InputError(f"{label(file)} holds no records{cause}") from None

    def summary(self, more: Mapping[str, str] | None = None) -> str:
        lines = self.lines() | dict(more or {})
        return "\n".join(f"{name:<18}{value}" for name, value in lines.items())

    def lines(self) -> dict[str, str]:
        rejected = self.rejected.total()
        lines = {
            "records": f"{self.rows - rejected - self.filtered:,}",
            "rejected": f"{rejected:,} ({self.reasons()})" if rejected else "0",
            "scored": f"{self.scored:,}" if self.scored else "0 (all were warm-up)",
            "alerts": f"{self.alerts:,}",
            "incidents": f"{self.incidents:,}",
        }
        if self.filtered:
            lines["filtered"] = f"{self.filtered:,}"
        if self.scored:
            lines["mean log density"] = f"{self._total / self.scored:.4f}"
        if self._labelled:
            lines["target log-loss"] = f"{self._loss / self._labelled:.4f}"
            lines["target accuracy"] = f"{self._correct / self._labelled:.4f}"
        return lines

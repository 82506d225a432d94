"""Positions in words: times, or without `--time` rows."""

from dataclasses import dataclass

from streamer._reports.wording import counted, duration, moment


@dataclass(frozen=True)
class Axis:
    timed: bool

    def at(self, position: float) -> str:
        return moment(position) if self.timed else f"row {position:,.0f}"

    def length(self, distance: float) -> str:
        distance = max(distance, 0.0)  # a key's clock may have been set back
        return duration(distance) if self.timed else counted(round(distance), "row")

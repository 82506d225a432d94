"""The anytime fit, and learning from summaries."""

from anydensity._training.anytime import fitting
from anydensity._training.anytime.budget import Budget
from anydensity._training.anytime.fitting import Result, Step
from anydensity._training.summaries.absorbing import absorb, count, count_alerts
from anydensity._training.summaries.detecting import Scored, ShardId, detect_rows
from anydensity._training.summaries.shards import Shard, ShardStats, shards_of
from anydensity._training.summaries.summary import Summary, summarise

__all__ = [
    "Budget",
    "Result",
    "Scored",
    "Shard",
    "ShardId",
    "ShardStats",
    "Step",
    "Summary",
    "absorb",
    "count",
    "count_alerts",
    "detect_rows",
    "fitting",
    "shards_of",
    "summarise",
]

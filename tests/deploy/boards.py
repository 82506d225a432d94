"""Runs a dashboard's queries on a real Prometheus, with variables filled in as Grafana does."""

import json
import math
import re
import time
from pathlib import Path

from tests.broker import eventually

FOLDER = Path(__file__).parents[2] / "grafana/dashboards"


def labels(ask, series, name):
    return ask(f"label/{name}/values", **{"match[]": series})


def check(ask, name, **chosen):
    """Each query must give data. A variable has its `chosen` value, or else its first.

    Gives each variable's values, and the labels of the series of each panel and annotation.
    """
    board, found = json.loads((FOLDER / f"{name}.json").read_text()), {}
    values = {"__rate_interval": "1m", "__interval": "1m", "__range": "1h"}

    def value_of(match):
        if match[2]:
            return re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", values[match[2]])
        return values[match[1]]

    def filled(text):
        return re.sub(r"\$(\w+)|\${(\w+):regex}", value_of, text)

    def answer(target):
        now, query = time.time(), filled(target["expr"])
        series = ask("query_range", query=query, start=now - 60, end=now, step=1)["result"]
        return [
            it["metric"] for it in series if any(math.isfinite(float(y)) for _, y in it["values"])
        ]

    for variable in board["templating"]["list"]:
        if asked := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            label, series = variable["name"], filled(asked[1])
            found[label] = eventually(lambda at=series, it=label: labels(ask, at, it))
            values[label] = chosen.get(label, found[label][0])
            assert values[label] in found[label]
    queries = [(it["title"], target) for it in board["panels"] for target in it.get("targets", ())]
    queries += [("annotation", it) for it in board["annotations"].get("list", ())]
    for title, target in queries:
        print(title, target["expr"])
        series = eventually(lambda target=target: answer(target))
        text = target.get("legendFormat", "") + target.get("titleFormat", "")
        assert set(re.findall(r"{{(\w+)}}", text)) <= series[0].keys()
        found.setdefault(title, []).extend(series)
    return found

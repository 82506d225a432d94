"""Writes grafana/dashboards/*.json. Run it after a change here: `python grafana/build.py`."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    heatmap,
    prometheus,
    stat,
    table,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models import prometheus as formats

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
HERE = 'instance="$instance"'
# Grafana does not escape a double quote in a variable unless a feature toggle is on. In PromQL's
# raw string only a backtick is special, and `names` offers no value that holds one.
KEY, FIELD = "key=~`${key:regex}`", "field=~`${field:regex}`"


def metric(name, *labels):
    return f"anydensity_{name}{{{', '.join([HERE, *labels])}}}"


def rate(name, *labels):
    return f"rate({metric(name, *labels)}[$__rate_interval])"


def panel(builder, title, description, unit, queries):
    """`queries` maps each legend to its expression."""
    builder.title(title).description(description).datasource(SOURCE).unit(unit)
    for index, (legend, expression) in enumerate(queries.items()):
        query = prometheus.Dataquery().expr(expression).legend_format(legend).range()
        builder.with_target(query.ref_id(chr(ord("A") + index)))
    return builder


def lines(title, description, unit, queries):
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI)
    builder = timeseries.Panel().legend(legend.display_mode(options.LegendDisplayMode.LIST))
    return panel(builder.tooltip(tooltip), title, description, unit, queries).span(8).height(8)


def figure(title, description, unit, expression, colours=("text",)):
    """The latest value. A second colour applies from 1 up."""
    steps = [models.Threshold(value=at or None, color=it) for at, it in enumerate(colours)]
    thresholds = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)
    latest = common.ReduceDataOptions().calcs(["last"])
    builder = stat.Panel().thresholds(thresholds).reduce_options(latest).span(4).height(4)
    return panel(builder, title, description, unit, {title: expression})


def yes_or_no(title, description, expression):
    return figure(title, description, "bool_yes_no", expression, ("red", "green"))


def service():
    stages = f"sum by (stage) ({rate('stage_seconds_sum')})"
    waits = f"histogram_quantile(0.99, sum by (le, route) ({rate('request_seconds_bucket')}))"
    # increase() would miss a loss that is there from a process's first scrape.
    lost = f"max_over_time({metric('lost_records_total')}[$__range])"
    rejected = f"{rate('rejected_total')} and {metric('rejected_total')} > 0"
    failed = f"increase({metric('checkpoint_failures_total')}[$__range])"
    return [
        yes_or_no("Up", "Whether Prometheus can scrape the daemon.", f"up{{{HERE}}}"),
        yes_or_no("Source up", "No during a broker outage.", metric("source_up")),
        yes_or_no("Warmed up", "Whether records get scores.", metric("ready")),
        figure("Checkpoint age", "With --state. It grows while the feed is idle.", "s",
               metric("checkpoint_age_seconds")),
        figure("Failed checkpoints", "In this time range.", "short", failed, ("green", "red")),
        figure("Lost records", "Never read. The most of any one run of the daemon in this range.",
               "short", lost, ("green", "red")),
        lines("Records", "Accepted records, and values that could not be read.", "cps",
              {"records": rate("records_total"), "invalid values": rate("invalid_values_total")}),
        lines("Lag", "Records not yet read. A file has none.", "short",
              {"{{partition}}": metric("lag_records")}),
        lines("Rejected", "A reason appears with its first record.", "cps",
              {"{{reason}}": rejected}).no_value("none"),
        lines("Engine time", "Shares of one core, by stage.",
              "percentunit", {"{{stage}}": stages}),
        lines("Requests", "By route and status.", "reqps",
              {"{{route}} {{status}}": rate("requests_total")}),
        lines("Time to answer", "The 99th percentile.", "s", {"{{route}}": waits}),
        lines("Memory", "Resident.", "bytes", {"memory": metric("process_resident_memory_bytes")}),
        lines("CPU", "Shares of one core.", "percentunit",
              {"CPU": rate("process_cpu_seconds_total")}),
        lines("Waiting to be sent", "Alerts, incident events and dead letters.", "short",
              {"{{output}}": metric("output_waiting")}).no_value("no output"),
    ]  # fmt: skip


def model():
    records, stack = rate("records_total"), common.StackingConfig()
    failures = f"increase({metric('member_failures_total')}[$__range])"
    return [
        figure("Records", "Accepted, across restarts.", "short", metric("model_records")).span(6),
        figure("Fields", "Modelled fields.", "short", metric("fields")).span(6),
        figure("Alerts", "In this time range.", "short",
               f"increase({metric('alerts_total')}[$__range])").span(6).decimals(0),
        figure("Failed members", "Dropped from the pool, in this time range.", "short", failures,
               ("green", "orange")).span(6),
        lines("Information gain", "Nats a record over one Gaussian. A fall shows a change.",
              "none", {"gain": metric("information_gain_nats")}).span(12),
        lines("Log density", "Nats a record, each scored before it was learned.", "none",
              {"log density": metric("log_density_nats")}).span(12),
        lines("Member weights", "Stacking weights, summed by kind.", "percentunit",
              {"{{kind}}": metric("member_weight")}).span(12).min(0).max(1).fill_opacity(70)
        .stacking(stack.mode(options.StackingMode.NORMAL)),
        lines("Share of records", "On an ordinary feed, alerts stay near --alert-rate.",
              "percentunit",
              {"alerts": f"{rate('alerts_total')} / ({records} > 0)",
               "too extreme to learn": f"{rate('gated_total')} / ({records} > 0)"}).span(12),
        lines("Incidents", "Opened in the last five minutes.", "short",
              {"incidents": f"increase({metric('incidents_total')}[5m])"}),
        lines("Blame", "Alerts in the last five minutes, by the field most to blame.", "short",
              {"{{field}}": f"increase({metric('blamed_total')}[5m])"}),
        lines("Keys", "With --key.", "short", {"{{state}}": metric("keys")}),
    ]  # fmt: skip


def distribution():
    """One row for each chosen field."""
    levels = {"1%": 0.01, "5%": 0.05, "25%": 0.25, "50%": 0.5, "75%": 0.75, "95%": 0.95}
    queries = {
        name: metric("field_value", FIELD, f'level="{level}"')
        for name, level in (levels | {"99%": 0.99}).items()
    }
    bands = lines("Quantiles", "The median, and the central 50%, 90% and 98%.", "short", queries)
    blue = dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("blue")
    bands.span(12).line_width(0).color_scheme(blue)
    bands.override_by_name("50%", [models.DynamicConfigValue("custom.lineWidth", 2)])
    for top, bottom in (("99%", "1%"), ("95%", "5%"), ("75%", "25%")):
        fill = {"custom.fillBelowTo": bottom, "custom.fillOpacity": 20}
        bands.override_by_name(top, [models.DynamicConfigValue(*it) for it in fill.items()])
    # Grafana sorts series whose names are all numbers, and takes each for a row.
    bins = {"{{upto}}": metric("field_probability", FIELD)}
    rows = heatmap.RowsHeatmapOptions().layout(options.HeatmapCellLayout.LE)
    colours = heatmap.HeatmapColorOptions().scheme("Blues").steps(64).exponent(0.5).fill("blue")
    picture = heatmap.Panel().calculate(False).rows_frame(rows).color(colours).span(12).height(8)
    return [bands, panel(picture, "Probability", "Of each range of values.", "short", bins)]


def banded(title, description, values, expected):
    """The lines of `values` over a band. `expected` maps a quantile's matcher to a query."""
    levels = {"expected low": 0.01, "expected": 0.5, "expected high": 0.99}
    band = {name: expected(f'quantile="{level}"') for name, level in levels.items()}
    builder = lines(title, description, "short", values | band)
    styles = {
        "expected low": {"custom.lineWidth": 0},
        "expected": {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}},
        "expected high": {
            "custom.lineWidth": 0,
            "custom.fillBelowTo": "expected low",
            "custom.fillOpacity": 20,
        },
    }
    for name, style in styles.items():
        style["color"] = {"mode": "fixed", "fixedColor": "blue"}
        builder.override_by_name(name, [models.DynamicConfigValue(*it) for it in style.items()])
    return builder


def incident_table(*labels):
    """Each key links to its own view."""
    series = metric("incident", *labels)
    columns = "incident, key, field, direction"
    query = prometheus.Dataquery().ref_id("A").instant().format(formats.PromQueryFormat.TABLE)
    query.expr(f"max by ({columns}) (min_over_time({series}[$__range]))")
    states = {"1": {"text": "open", "color": "red"}, "0": {"text": "resolved"}}
    address = "/d/anydensity-host?var-key=${__data.fields.key:percentencode}"
    address += "&${instance:queryparam}&${datasource:queryparam}&${__url_time_range}"
    styles = {
        "Time": {"custom.hidden": True},
        "key": {"links": [{"title": "This key's fields", "url": address}]},
        "Value": {"displayName": "state", "mappings": [{"type": "value", "options": states}]},
    }
    builder = panel(table.Panel(), "Incidents", "In this time range.", "none", {})
    for name, style in styles.items():
        builder.override_by_name(name, [models.DynamicConfigValue(*it) for it in style.items()])
    builder.sort_by([common.TableSortByFieldState().display_name("state").desc(True)])
    return builder.with_target(query).no_value("none").span(12).height(8)


def fleet():
    surprise, value = metric("key_surprise"), metric("key_value", FIELD)
    strangest = f"{surprise} and topk(10, max_over_time({surprise}[$__range] @ end()))"

    def expected(quantile):
        return metric("key_expected", FIELD, quantile)

    def share(sign, level):
        edge = expected(f'quantile="{level}"')
        return f"avg({value} {sign} bool ignoring (quantile) {edge})"

    return [
        figure("Open incidents", "Now.", "short",
               f"sum({metric('incident')}) or 0 * sum({metric('ready')})",
               ("green", "red")).span(6),
        figure("Opened", "Incidents, in this time range.", "short",
               f"increase({metric('incidents_total')}[$__range])").span(6).decimals(0),
        figure("Active keys", "Those that report.", "short",
               metric("keys", 'state="active"')).span(6),
        figure("Silent keys", "Those that have stopped.", "short",
               metric("keys", 'state="silent"'), ("green", "orange")).span(6),
        incident_table(),
        lines("Strangest keys", "The ten whose surprise was highest in this time range.", "none",
              {"{{key}}": strangest}).span(12),
        banded("$field", "Across keys, over the median key's expected range.",
               {"highest": f"max({value})", "median": f"quantile(0.5, {value})",
                "lowest": f"min({value})"},
               lambda quantile: f"quantile(0.5, {expected(quantile)})").span(12),
        lines("Keys out of range", "For this field. About 1% on each side is ordinary.",
              "percentunit", {"above": share(">", 0.99), "below": share("<", 0.01)}).span(12),
    ]  # fmt: skip


def host():
    """One panel for each chosen field."""
    fields = banded(
        "$field",
        "The last record at each scrape, over the central 98% that was expected of it.",
        {"value": metric("key_value", KEY, FIELD)},
        lambda quantile: metric("key_expected", KEY, FIELD, quantile),
    )
    surprise = {"surprise": metric("key_surprise", KEY)}
    return [
        incident_table(KEY),
        lines("Surprise", "About 0 for an ordinary record.", "none", surprise).span(12),
        fields.span(24).repeat("field").repeat_direction("h").max_per_row(3),
    ]


def incidents(*labels):
    """Names go in tags, which Grafana shows as text. An annotation's own text is HTML."""
    return (
        dashboard.AnnotationQuery()
        .name("Incidents")
        .datasource(SOURCE)
        .icon_color("red")
        .expr(f"max_over_time({metric('incident', *labels)}[$__interval]) == 1")
        .step("1m")
        .title_format("Incident {{incident}}")
        .tag_keys("key,field,direction")
    )


def names(name, series, *labels):
    """A variable whose values come from the feed."""
    return choice(name, name.title(), metric(series, *labels, f'{name}!~"(?s).*`.*"'))


def every(variable):
    everything = models.VariableOption(text="All", value="$__all")
    return variable.multi(True).include_all(True).current(everything)


def choice(name, label, series):
    variable = dashboard.QueryVariable(name).label(label).datasource(SOURCE)
    variable.query(f"label_values({series}, {name})").sort(models.VariableSort.ALPHABETICAL_ASC)
    return variable.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)


def board(name, title):
    others = dashboard.DashboardLink("anydensity").type(models.DashboardLinkType.DASHBOARDS)
    return (
        dashboard.Dashboard(f"anydensity: {title}")
        .uid(f"anydensity-{name}")
        .tags(["anydensity"])
        .refresh("30s")
        .time("now-1h", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["anydensity"]).include_vars(True).keep_time(True))
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Source").type("prometheus")
        )
        .with_variable(choice("instance", "Daemon", "anydensity_ready"))
    )


def dashboards():
    """Each file's name and text."""
    learned = board("distribution", "learned distribution")
    learned.with_variable(every(names("field", "field_value")))
    all_keys = board("fleet", "fleet").annotation(incidents())
    all_keys.with_variable(names("field", "key_value"))
    one_key = board("host", "host").annotation(incidents(KEY))
    one_key.with_variable(names("key", "key_surprise"))
    one_key.with_variable(every(names("field", "key_value", KEY)))
    boards = {
        "fleet": (all_keys, fleet()),
        "host": (one_key, host()),
        "service": (board("service", "service health"), service()),
        "model": (board("model", "model quality"), model()),
        "distribution": (
            learned.with_row(dashboard.Row("$field").id(100).repeat("field")),
            distribution(),
        ),
    }
    for name, (builder, panels) in boards.items():
        for number, it in enumerate(panels, 1):
            builder.with_panel(it.id(number))
        yield (
            f"{name}.json",
            json.dumps(builder.build(), cls=JSONEncoder, sort_keys=True, indent=1) + "\n",
        )


if __name__ == "__main__":
    for name, text in dashboards():
        (Path(__file__).parent / "dashboards" / name).write_text(text)

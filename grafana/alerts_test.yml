# Each case lists every alert that is firing, so a rule that fires out of turn fails too.
rule_files: [alerts.yml]
tests:
  - name: a healthy daemon, with chance alerts, a filter and a steady lag
    interval: 1m
    input_series:
      - {series: 'up{job="anydensity"}', values: 1x60}
      - {series: 'anydensity_records_total', values: 0+1000x60}
      - {series: 'anydensity_alerts_total', values: 0+2x60}
      - {series: 'anydensity_rejected_total{reason="filtered"}', values: 0+9000x60}
      - {series: 'anydensity_rejected_total{reason="bad_json"}', values: 0+1x60}
      - {series: 'anydensity_lag_records{partition="t/0"}', values: 900+1x60}
      - {series: 'anydensity_source_up', values: 1x60}
      - {series: 'anydensity_ready', values: 1x60}
      - {series: 'anydensity_incident{incident="1"}', values: 0x60}
      - {series: 'anydensity_keys_overflow_total', values: 7x60}
      - {series: 'anydensity_lost_records_total', values: 7x60}
      - {series: 'anydensity_checkpoint_failures_total', values: 7x60}
      - {series: 'anydensity_engine_stall_seconds', values: 1x60}
      - {series: 'anydensity_output_up{output="alerts"}', values: 1x60}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: []

  - name: an incident outlasts ten minutes without a scrape, and ends at its first 0
    interval: 1m
    input_series:
      - series: 'anydensity_incident{job="j", instance="d:8750", incident="7", key="n:9100", exported_instance="n:9100", field="disk.used{path=\"/a b\"}", direction="high"}'
        values: _ 1x9 stale _x9 1x9 0x19 stale
      - series: 'anydensity_incident_value{job="j", instance="d:8750", incident="7"}'
        values: _ 1234567890.4x9 stale _x9 1234567890.4x29
      - series: 'anydensity_incident_expected{job="j", instance="d:8750", incident="7", quantile="0.99"}'
        values: _ 12345x9 stale _x9 12345x29
      - series: 'anydensity_incident_expected{job="j", instance="d:8750", incident="7", quantile="0.5"}'
        values: _ 3000x9 stale _x9 3000x29
      - series: 'anydensity_incident_expected{job="j", instance="d:8750", incident="7", quantile="0.01"}'
        values: _ 0.123456x9 stale _x9 0.123456x29
      - {series: 'anydensity_incident_value{job="j", instance="another:8750", incident="7"}', values: 5x60}
    alert_rule_test:
      - alertname: AnydensityIncident
        eval_time: 1m
        exp_alerts: &high
          - exp_labels: {severity: warning, job: j, instance: "d:8750", incident: "7", key: "n:9100",
              exported_instance: "n:9100", field: 'disk.used{path="/a b"}', direction: high}
            exp_annotations:
              summary: 'n:9100: disk.used{path="/a b"} is high'
              description: Incident 7 opened at a value of 1234567890, where 0.12346 to 12345 was expected.
              link: http://d:8750/#/incidents/7
      - {alertname: AnydensityIncident, eval_time: 20m, exp_alerts: *high}
      - {alertname: AnydensityIncident, eval_time: 30m, exp_alerts: *high}
      - {alertname: AnydensityIncident, eval_time: 31m, exp_alerts: []}
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS[70m]))
        eval_time: 70m
        exp_samples: [{labels: '{}', value: 30}]

  - name: an incident seen in one scrape between two evaluations, and again after a restart
    interval: 15s
    input_series:
      - {series: 'anydensity_incident{incident="1"}', values: _ 1 0x12 stale _ 1x1 0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="AnydensityIncident"}', value: 1}]
      - expr: sum(count_over_time(ALERTS[40m]))
        eval_time: 40m
        exp_samples: [{labels: '{}', value: 1}]

  - name: a silent key, a category, and a feed with no key behind a proxy
    interval: 1m
    input_series:
      - {series: 'anydensity_incident{instance="d", incident="1", key="web-1", direction="silent"}', values: 1x5}
      - {series: 'anydensity_incident{instance="d", incident="2", key="web-2", field="status", direction="unusual"}', values: 1x5}
      - {series: 'anydensity_incident_category{instance="d", incident="2", value="failed", expected="ok"}', values: 1x5}
      - {series: 'anydensity_incident{instance="e", daemon_url="https://ops.example/density", incident="2", field="x", direction="low"}', values: 1x5}
      - {series: 'anydensity_incident_value{instance="e", incident="2"}', values: -123456x5}
    alert_rule_test:
      - alertname: AnydensityIncident
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: d, incident: "1", key: web-1, direction: silent}
            exp_annotations:
              summary: web-1 has stopped reporting
              description: Incident 1 opened.
              link: http://d/#/incidents/1
          - exp_labels: {severity: warning, instance: d, incident: "2", key: web-2, field: status, direction: unusual}
            exp_annotations:
              summary: "web-2: status is unusual"
              description: Incident 2 opened at a value of "failed", where "ok" was likeliest.
              link: http://d/#/incidents/2
          - exp_labels: {severity: warning, instance: e, daemon_url: "https://ops.example/density",
              incident: "2", field: x, direction: low}
            exp_annotations:
              summary: x is low
              description: Incident 2 opened at a value of -123456.
              link: https://ops.example/density/#/incidents/2

  - name: a burst of anomalies
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x60}
      - {series: 'anydensity_alerts_total', values: 0x10 30+30x3 120x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 13m
        exp_samples: [{labels: '{alertname="AnydensityAnomalies"}', value: 1}]
      - expr: *firing
        eval_time: 25m
        exp_samples: []

  - name: one alert on a slow feed
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1x20}
      - {series: 'anydensity_alerts_total', values: 0x10 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: []

  - name: the feed stops
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x10 10000x30}
      - {series: 'anydensity_source_up', values: 1x40}
      - {series: 'anydensity_snapshot_age_seconds', values: 0x10 60+60x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="AnydensityFeedStopped"}', value: 1}]

  - name: the feed is idle since a restart
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x10 0x50}
      - {series: 'anydensity_ready', values: 1x60}
      - {series: 'anydensity_source_up', values: 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples: [{labels: '{alertname="AnydensityFeedStopped"}', value: 1}]

  - name: the feed stops because the broker is down
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x10 10000x30}
      - {series: 'anydensity_source_up', values: 1x10 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="AnydensitySourceDown"}', value: 1}]

  - name: a producer changes its format
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 1000x40}
      - {series: 'anydensity_rejected_total{reason="bad_json"}', values: 0+500x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="AnydensityRejecting"}', value: 1}]

  - name: keys over the cap
    interval: 1m
    input_series:
      - {series: 'anydensity_keys_overflow_total', values: 0x10 5+5x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="AnydensityTooManyKeys"}', value: 1}]

  - name: the daemon dies, under any job name
    interval: 1m
    input_series:
      - {series: 'up{job="mine", instance="a"}', values: 1x10 0x20}
      - {series: 'anydensity_ready{job="mine", instance="a"}', values: 1x10}
      - {series: 'up{job="other", instance="b"}', values: 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="AnydensityDown"}', value: 1}]

  - name: the daemon never starts
    interval: 1m
    input_series:
      - {series: 'up{job="anydensity"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="AnydensityDown"}', value: 1}]

  - name: the engine stalls
    interval: 1m
    input_series:
      - {series: 'anydensity_engine_stall_seconds', values: 0+60x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 4m
        exp_samples: [{labels: '{alertname="AnydensityStalled"}', value: 1}]

  - name: learning is left paused
    interval: 1m
    input_series:
      - {series: 'anydensity_paused', values: 1x400}
    promql_expr_test:
      - expr: *firing
        eval_time: 5h
        exp_samples: []
      - expr: *firing
        eval_time: 6h10m
        exp_samples: [{labels: '{alertname="AnydensityPaused"}', value: 1}]

  - name: a backlog grows
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x60}
      - {series: 'anydensity_lag_records{partition="t/0"}', values: 0+300x60}
      - {series: 'anydensity_lag_records{partition="t/1"}', values: 0+300x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="AnydensityFallingBehind"}', value: 1}]

  - name: a backlog shrinks
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x60}
      - {series: 'anydensity_lag_records{partition="t/0"}', values: 900000-1000x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: []

  - name: a backlog grows, with a spike every 7 minutes
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x150}
      - {series: 'anydensity_lag_records{partition="t/0"}', values: 0+600x70}
      - series: 'anydensity_lag_records{partition="t/1"}'
        values: 90000 0x5 90000 0x5 90000 0x5 90000 0x5 90000 0x5 90000 0x5 90000 0x5 90000 0x5 90000 0x5 90000 0x5
    promql_expr_test:
      - expr: &minutes_firing sum(count_over_time(ALERTS{alertstate="firing"}[29m30s]))
        eval_time: 60m
        exp_samples: [{labels: '{}', value: 30}]

  - name: a backlog grows, with a spike every 13 minutes
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x150}
      - {series: 'anydensity_lag_records{partition="t/0"}', values: 0+600x70}
      - series: 'anydensity_lag_records{partition="t/1"}'
        values: 90000 0x11 90000 0x11 90000 0x11 90000 0x11 90000 0x11 90000 0x11
    promql_expr_test:
      - expr: *minutes_firing
        eval_time: 60m
        exp_samples: [{labels: '{}', value: 30}]

  - name: a backlog grows slowly under batches 20 minutes apart
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x150}
      - {series: 'anydensity_lag_records{partition="t/0"}', values: 9000+50x120}
      - series: 'anydensity_lag_records{partition="t/1"}'
        values: 18000-900x19 18000-900x19 18000-900x19 18000-900x19 18000-900x19 18000-900x19 18000-900x19
    promql_expr_test:
      - expr: *minutes_firing
        eval_time: 120m
        exp_samples: [{labels: '{}', value: 30}]

  - name: a steady backlog has spikes
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x150}
      - {series: 'anydensity_lag_records{partition="t/0"}', values: 9000x120}
      - series: 'anydensity_lag_records{partition="t/1"}'
        values: 90000 0x11 90000 0x11 90000 0x11 90000 0x11 90000 0x11 90000 0x11 90000 0x11 90000 0x11 90000 0x11 90000 0x11
    promql_expr_test:
      - expr: &ever_firing count_over_time(ALERTS{alertstate="firing"}[1d])
        eval_time: 120m
        exp_samples: []

  - name: a backlog shrinks under batches 20 minutes apart
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x150}
      - {series: 'anydensity_lag_records{partition="t/0"}', values: 90000-50x120}
      - series: 'anydensity_lag_records{partition="t/1"}'
        values: 18000-900x19 18000-900x19 18000-900x19 18000-900x19 18000-900x19 18000-900x19 18000-900x19
    promql_expr_test:
      - expr: *ever_firing
        eval_time: 120m
        exp_samples: []

  - name: one burst is worked off
    interval: 1m
    input_series:
      - {series: 'anydensity_records_total', values: 0+1000x150}
      - {series: 'anydensity_lag_records{partition="t/0"}', values: 0+1x64 900000-1000x85}
    promql_expr_test:
      - expr: *ever_firing
        eval_time: 150m
        exp_samples: []

  - name: records expire unread
    interval: 1m
    input_series:
      - {series: 'anydensity_lost_records_total', values: 0x10 50x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="AnydensityRecordsLost"}', value: 1}]
      - expr: *firing
        eval_time: 50m
        exp_samples: []

  - name: the first scrape of a daemon shows a loss
    interval: 1m
    input_series:
      - {series: 'anydensity_lost_records_total', values: _x10 50x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="AnydensityRecordsLost"}', value: 1}]
      - expr: *firing
        eval_time: 45m
        exp_samples: []

  - name: records expire during two hours of downtime
    interval: 1m
    input_series:
      - {series: 'anydensity_lost_records_total', values: 0x10 stale _x120 50x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 135m
        exp_samples: [{labels: '{alertname="AnydensityRecordsLost"}', value: 1}]
      - expr: *firing
        eval_time: 170m
        exp_samples: []

  - name: a restart loses as many as the one before
    interval: 1m
    input_series:
      - {series: 'anydensity_lost_records_total', values: 50x120}
      - {series: 'anydensity_process_start_time_seconds', values: 0x59 3600x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 55m
        exp_samples: []
      - expr: *firing
        eval_time: 62m
        exp_samples: [{labels: '{alertname="AnydensityRecordsLost"}', value: 1}]
      - expr: *firing
        eval_time: 95m
        exp_samples: []

  - name: a gap in the scrapes does not bring back an old loss
    interval: 1m
    input_series:
      - {series: 'anydensity_lost_records_total', values: 50x40 stale _x20 50x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 80m
        exp_samples: []

  - name: one checkpoint fails, and later all do
    interval: 1m
    input_series:
      - {series: 'anydensity_checkpoint_failures_total', values: 0x5 1x20 2+6x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="AnydensityCheckpointsFailing"}', value: 1}]

  - name: alerts cannot be delivered
    interval: 1m
    input_series:
      - {series: 'anydensity_output_up{output="alerts"}', values: 1x5 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="AnydensityOutputDown"}', value: 1}]

  - name: alerts come faster than Kafka takes them
    interval: 1m
    input_series:
      - {series: 'anydensity_output_up{output="alerts"}', values: 1x30}
      - {series: 'anydensity_output_sent_total{output="alerts"}', values: 0+100x30}
      - {series: 'anydensity_output_waiting{output="alerts"}', values: 20x10 70+50x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="AnydensityOutputBackingUp"}', value: 1}]

  - name: alerts wait out an outage, and are then sent
    interval: 1m
    input_series:
      - {series: 'anydensity_output_up{output="alerts"}', values: 1x5 0x20 1x20}
      - {series: 'anydensity_output_sent_total{output="alerts"}', values: 0x26 2000x20}
      - {series: 'anydensity_output_waiting{output="alerts"}', values: 0x5 0+100x20 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="AnydensityOutputDown"}', value: 1}]
      - expr: *firing
        eval_time: 29m
        exp_samples: []

  - name: snapshots cannot be published
    interval: 1m
    input_series:
      - {series: 'anydensity_publisher_up', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="AnydensityOutputDown"}', value: 1}]

  - name: warm-up never ends
    interval: 1m
    input_series:
      - {series: 'anydensity_ready', values: 0x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples: []
      - expr: *firing
        eval_time: 65m
        exp_samples: [{labels: '{alertname="AnydensityNotWarmingUp"}', value: 1}]

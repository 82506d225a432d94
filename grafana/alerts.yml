# Prometheus alert rules. `promtool test rules alerts_test.yml` tests them.
groups:
  - name: anydensity-incidents
    interval: 15s
    rules:
      # The first term holds while every sample is 1. So it outlasts a restart or failed scrapes,
      # ends at the first 0, and does not fire again. The daemon gives that 0 for over 15 minutes.
      # The second holds a new series for 90 seconds, however soon it ends. Keep that above this
      # group's interval plus Alertmanager's group_interval.
      - alert: AnydensityIncident
        expr: >
          min_over_time(anydensity_incident[15m]) == 1
          or (max_over_time(anydensity_incident[90s]) == 1
            unless last_over_time(anydensity_incident[15m] offset 90s))
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if eq $labels.direction "silent" -}}
            {{ or $labels.key "The feed" }} has stopped reporting
            {{- else -}}
            {{ with $labels.key }}{{ . }}: {{ end }}{{ $labels.field }} is {{ $labels.direction }}
            {{- end }}
          description: >-
            {{ define "number" -}}
            {{ if or (and (ge . 1e4) (lt . 1e15)) (and (le . -1e4) (gt . -1e15)) -}}
            {{ printf "%.0f" . }}{{ else }}{{ printf "%.5g" . }}{{ end }}
            {{- end -}}
            {{ $own := printf "job=%q, instance=%q, incident=%q"
            $labels.job $labels.instance $labels.incident -}}
            Incident {{ $labels.incident }} opened
            {{- with printf "last_over_time(anydensity_incident_value{%s}[15m])" $own | query }}
            at a value of {{ template "number" (first . | value) }}
            {{- with printf "last_over_time(anydensity_incident_expected{%s, quantile!='0.5'}[15m])" $own
            | query | sortByLabel "quantile" }}, where
            {{ range $i, $it := . }}{{ if $i }} to {{ end }}{{ template "number" $it.Value }}{{ end }}
            was expected
            {{- end }}
            {{- else }}
            {{- with printf "last_over_time(anydensity_incident_category{%s}[15m])" $own | query }}
            at a value of {{ first . | label "value" | printf "%q" }}
            {{- with first . | label "expected" }}, where {{ printf "%q" . }} was likeliest{{ end }}
            {{- end }}
            {{- end }}.
          # Where browsers reach the daemon at another address, give its target the label daemon_url.
          link: >-
            {{ or $labels.daemon_url (print "http://" $labels.instance) }}/#/incidents/{{ $labels.incident }}

  - name: anydensity-feed
    rules:
      # Chance alone gives one alert in a thousand records, at the default --alert-rate. The share
      # below is ten times that: move it with the setting.
      - alert: AnydensityAnomalies
        expr: >
          increase(anydensity_alerts_total[5m]) >= 5
          and increase(anydensity_alerts_total[5m]) > 0.01 * increase(anydensity_records_total[5m])
        labels: {severity: info}
        annotations:
          summary: Far more records are anomalous than chance explains. /v1/anomalies says why.

      - alert: AnydensityFeedStopped
        expr: >
          increase(anydensity_records_total[15m]) == 0
          and (anydensity_records_total offset 15m > 0 or anydensity_ready offset 15m == 1)
          and anydensity_source_up == 1
          unless anydensity_snapshot_age_seconds < 60
        labels: {severity: warning}
        annotations:
          summary: Nothing has arrived for 15 minutes, though the source can be read.

      - alert: AnydensityRejecting
        expr: >
          sum without (reason) (rate(anydensity_rejected_total{reason!="filtered"}[10m]))
          > 0.05 * rate(anydensity_records_total[10m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over one record is rejected for every 20 accepted. The log gives the reasons.

      - alert: AnydensityTooManyKeys
        expr: increase(anydensity_keys_overflow_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: There are more keys than max_keys, so some have no density of their own.

  - name: anydensity-service
    rules:
      # Under another job name, a daemon is known by its metrics, for a day after the last scrape.
      - alert: AnydensityDown
        expr: >
          up == 0 and on (job, instance) (
            up{job="anydensity"} or last_over_time(anydensity_ready[1d])
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon cannot be scraped.

      - alert: AnydensityStalled
        expr: anydensity_engine_stall_seconds > 120
        labels: {severity: critical}
        annotations:
          summary: The engine has made no progress for two minutes. A restart may cure it.

      - alert: AnydensityPaused
        expr: anydensity_paused == 1
        for: 6h
        labels: {severity: info}
        annotations:
          summary: Learning has been paused for six hours. POST /v1/admin/resume restarts it.

      - alert: AnydensitySourceDown
        expr: anydensity_source_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The source cannot be read. /v1/model gives the cause.

      - record: anydensity:backlog
        expr: sum without (partition) (anydensity_lag_records)

      # The backlog's lowest point in a window, which no spike moves. It is left out while it is
      # under a minute of work.
      - record: anydensity:backlog:min10m
        expr: min_over_time(anydensity:backlog[10m]) > 60 * rate(anydensity_records_total[10m])
      - record: anydensity:backlog:min30m
        expr: min_over_time(anydensity:backlog[30m]) > 60 * rate(anydensity_records_total[10m])

      # The longer window sees through batches that come up to half an hour apart. One burst raises
      # the lowest point for a window's length, so the rise must last longer than that.
      - alert: AnydensityFallingBehind
        expr: >
          quantile_over_time(0.5, anydensity:backlog[10m]) > 300 * rate(anydensity_records_total[10m])
          and (
            anydensity:backlog:min10m > min_over_time(anydensity:backlog[10m] offset 10m)
            or count_over_time(
              (anydensity:backlog:min30m > min_over_time(anydensity:backlog[30m] offset 30m))[25m:1m]
            ) >= 25
          )
        for: 11m
        labels: {severity: warning}
        annotations:
          summary: The backlog is over five minutes of work, and growing.

      # A loss found at start-up is there at the first scrape, where increase() cannot see it. The
      # second term finds it, and the third does where the process before had lost just as many.
      - alert: AnydensityRecordsLost
        expr: >
          increase(anydensity_lost_records_total[30m]) > 0
          or (anydensity_lost_records_total > 0 unless anydensity_lost_records_total
            == last_over_time(anydensity_lost_records_total[1d] offset 30m))
          or (anydensity_lost_records_total > 0
            and time() - anydensity_process_start_time_seconds < 1800)
        labels: {severity: warning}
        annotations:
          summary: Records were deleted or skipped before they were read. The log gives the offsets.

      - alert: AnydensityCheckpointsFailing
        expr: increase(anydensity_checkpoint_failures_total[5m]) > 0
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: State cannot be saved. The disk may be full.

      - alert: AnydensityOutputDown
        expr: anydensity_output_up == 0 or anydensity_publisher_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A topic or the incidents' file is not taking messages. /v1/model gives the cause.

      - alert: AnydensityOutputBackingUp
        expr: >
          min_over_time(anydensity_output_waiting[5m]) > 60 * rate(anydensity_output_sent_total[5m])
          unless max_over_time(anydensity_output_up[5m]) == 0
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: Over a minute's worth of messages wait to be sent. Reading stops if they fill their room.

      - alert: AnydensityNotWarmingUp
        expr: anydensity_ready == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Too few usable records have come in an hour. /v1/model lists the fields left out.

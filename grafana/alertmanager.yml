# Routes the alerts of alerts.yml. Put your own receiver in place of the webhook.
route:
  receiver: on-call
  # One group for all of a daemon's incidents, since one fault can show in another field on each host.
  group_by: [alertname, job, instance]
  group_wait: 30s
  # AnydensityIncident fires for at least 75 seconds. With a longer interval here, a short incident
  # that joins an open group may be sent only as resolved.
  group_interval: 1m
  repeat_interval: 12h
  routes:
    - matchers: [severity="info"]
      receiver: nobody

receivers:
  - name: on-call
    webhook_configs:
      - url: http://127.0.0.1:5001/
        send_resolved: true
  - name: nobody

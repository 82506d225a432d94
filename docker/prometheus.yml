global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [alerts.yml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
scrape_configs:
  - job_name: anydensity
    static_configs:
      - targets: ["anydensity:8750"]
        labels: {daemon_url: "http://127.0.0.1:8750"} # for the links in alerts

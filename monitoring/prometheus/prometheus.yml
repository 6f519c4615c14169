global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: oodgate
    static_configs:
      - targets: ["oodgate:3000"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

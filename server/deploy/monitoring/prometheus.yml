# A Prometheus on the same machine. Its own port is 9090 too, so start it with
# --web.listen-address=127.0.0.1:9092, or move OPS_ADDR.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: patrolsync
    static_configs:
      - targets: ["127.0.0.1:9090"]

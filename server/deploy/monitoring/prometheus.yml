# A Prometheus on the same machine. Its own port is 9090 too, so start it with
# --web.listen-address=127.0.0.1:9092, or move OPS_ADDR.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: patrolsync
    static_configs:
      - targets: ["127.0.0.1:9090"]
    # If the server has an OPS_TOKEN, put it in a file and uncomment this. Without it each scrape gets a 401.
    # authorization:
    #   credentials_file: /etc/prometheus/patrolsync-ops-token

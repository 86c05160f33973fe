# Scrapes a gradwire-server on this host, at its default --metrics-listen:
#   prometheus --config.file=deploy/prometheus.yml
global:
  scrape_interval: 15s

scrape_configs:
  - job_name: gradwire
    static_configs:
      - targets: ["127.0.0.1:8501"]

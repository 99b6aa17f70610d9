apiVersion: 1
providers:
  - { name: toolgate, type: file, options: { path: /etc/grafana/dashboards } }

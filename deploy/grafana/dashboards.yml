apiVersion: 1
providers:
  - name: driftband
    options: {path: /etc/dashboards}

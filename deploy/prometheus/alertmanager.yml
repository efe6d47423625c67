route:
  receiver: nobody
  group_by: [alertname, pipeline, incident]
receivers:
  # Alerts show in Alertmanager's own page. Add your pager here.
  - name: nobody

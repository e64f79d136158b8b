# Sends the alerts of rules.yml to Slack. Merge the inner route, the
# receiver "sexton-slack" and the inhibit rule into your own configuration.
route:
  receiver: default
  routes:
    - matchers: ['alertname =~ "Sexton.*"']
      receiver: sexton-slack
      group_by: [alertname, job, store]
      group_wait: 30s
      group_interval: 5m
      repeat_interval: 4h

receivers:
  - name: default
  - name: sexton-slack
    slack_configs:
      # The file holds the URL of an incoming webhook, which is a secret and decides the channel.
      - api_url_file: /etc/alertmanager/sexton-slack-url
        send_resolved: true
        title: '[{{ .Status }}] {{ .CommonLabels.alertname }} in {{ .CommonLabels.job }} {{ .CommonLabels.store }}'
        text: "{{ range .Alerts }}{{ .Annotations.summary }}\n{{ end }}"

inhibit_rules:
  # Lag is no news where nobody takes the tasks.
  - source_matchers: ['alertname = "SextonNoWorker"']
    target_matchers: ['alertname = "SextonLagGrowing"']
    equal: [job, store, kind, queue]

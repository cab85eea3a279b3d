# For the Prometheus Operator: scrapes the pods of ../kubernetes with the OPS_TOKEN of their secrets.
# The jobs get the names that alerts.yml expects.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: patrolsync
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: patrolsync}
  podMetricsEndpoints:
    - port: ops
      authorization:
        credentials: {name: patrolsync, key: OPS_TOKEN}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: outbox-relay
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: outbox-relay}
  podMetricsEndpoints:
    - port: ops
      authorization:
        credentials: {name: outbox-relay, key: OPS_TOKEN}

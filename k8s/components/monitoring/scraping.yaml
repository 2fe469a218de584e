apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: turnfleet
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: turnfleet}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-prometheus
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: turnfleet}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: metrics

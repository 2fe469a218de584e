apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: turnfleet}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: redis}
      ports:
        - port: 6379
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis-from-roles
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: turnfleet}
      ports:
        - port: 6379

# Redis's usual ports, plain, with TLS and for Sentinel, at any address. Narrow it to your Redis with a `to`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: turnfleet}
  policyTypes: [Egress]
  egress:
    - ports:
        - port: 6379
        - port: 6380
        - port: 26379

# Policies add up: this one shuts every pod in, but for DNS, and the others open what each role needs.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-dns
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: # to any address, since some clusters have a cache on each node
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
# The model's API, what tools call, and the receivers of webhooks. Private addresses and metadata services stay shut.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-public-https
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [coordinator, tools, jobs]}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
      ports:
        - port: 443
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-callers
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: gateway}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {turnfleet/caller: "true"}
      ports:
        - port: http

apiVersion: apps/v1
kind: Deployment
metadata:
  name: tools
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: tools}
  template:
    metadata:
      labels: {app.kubernetes.io/component: tools}
    spec:
      terminationGracePeriodSeconds: 140 # the drain, and 20 s to report what is left
      containers:
        - name: turnfleet
          args: [turnfleet, tools, $(TURNFLEET_APP), --pool, $(POOL)]
          envFrom:
            - configMapRef: {name: turnfleet}
            - secretRef: {name: turnfleet-tools, optional: true} # whatever the tools log in with
          env:
            - name: POOL
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['turnfleet/pool']"}
            - {name: TURNFLEET_CONCURRENCY, value: "200"}
            - {name: TURNFLEET_DRAIN_SECONDS, value: "120"} # at least the longest timeout of the pool's writes
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tools
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: tools}
  maxUnavailable: 25%
  unhealthyPodEvictionPolicy: AlwaysAllow # while Redis is away no pod is ready, and nodes must still drain

apiVersion: apps/v1
kind: Deployment
metadata:
  name: coordinator
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/component: coordinator}
    spec:
      terminationGracePeriodSeconds: 140 # the drain, and 20 s to hand over what is left
      containers:
        - name: turnfleet
          args: [turnfleet, worker, $(TURNFLEET_APP)]
          envFrom:
            - configMapRef: {name: turnfleet}
          env:
            - {name: TURNFLEET_CONCURRENCY, value: "500"}
            - {name: TURNFLEET_DRAIN_SECONDS, value: "120"}
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: turnfleet-model, key: api-key}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: coordinator
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: coordinator}
  maxUnavailable: 25%
  unhealthyPodEvictionPolicy: AlwaysAllow # while Redis is away no pod is ready, and nodes must still drain

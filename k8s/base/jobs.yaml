apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobs
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: jobs}
  template:
    metadata:
      labels: {app.kubernetes.io/component: jobs}
    spec:
      terminationGracePeriodSeconds: 40 # the drain, and 20 s
      containers:
        - name: turnfleet
          args: [/opt/jobs/bin/python, -m, turnfleet, jobs, $(TURNFLEET_APP)]
          envFrom:
            - configMapRef: {name: turnfleet}
            - secretRef: {name: turnfleet-jobs, optional: true} # webhooks' secrets, TURNFLEET_JOBS_REDIS_URL
          env:
            - {name: TURNFLEET_DRAIN_SECONDS, value: "20"}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobs
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: jobs}
  maxUnavailable: 25%
  unhealthyPodEvictionPolicy: AlwaysAllow # while Redis is away no pod is ready, and nodes must still drain

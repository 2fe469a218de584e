apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/component: gateway}
    spec:
      terminationGracePeriodSeconds: 35 # the sleep, the drain, and 20 s
      containers:
        - name: turnfleet
          args: [turnfleet, gateway, $(TURNFLEET_APP)]
          envFrom:
            - configMapRef: {name: turnfleet}
          env:
            - {name: TURNFLEET_HTTP_HOST, value: 0.0.0.0}
            - {name: TURNFLEET_HTTP_PORT, value: "8000"}
            - {name: TURNFLEET_CONCURRENCY, value: "10000"}
            - {name: TURNFLEET_DRAIN_SECONDS, value: "10"}
            - name: TURNFLEET_API_KEYS
              valueFrom:
                secretKeyRef: {name: turnfleet-gateway, key: api-keys}
          ports:
            - {name: http, containerPort: 8000}
          lifecycle:
            preStop:
              sleep: {seconds: 5} # it stops listening at SIGTERM, so the Service must have let go of it by then
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1536Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: gateway}
  maxUnavailable: 25%
  unhealthyPodEvictionPolicy: AlwaysAllow # while Redis is away no pod is ready, and nodes must still drain
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8000, targetPort: http}

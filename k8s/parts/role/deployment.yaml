apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: turnfleet
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named turnfleet-... would set TURNFLEET_ variables
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # Each revision of each Deployment is spread by itself.
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: turnfleet}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: turnfleet}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: turnfleet
          image: turnfleet-app.invalid/set-your-image # no registry has this name, so nobody else's image is pulled
          env:
            - name: TURNFLEET_REDIS_URL
              valueFrom:
                secretKeyRef: {name: turnfleet-redis, key: url}
          ports:
            - {name: metrics, containerPort: 9464}
          # /healthz does not ask Redis, so an outage restarts nothing. /readyz does.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: redis-ca, mountPath: /run/redis-ca, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
        - name: redis-ca
          secret: {secretName: turnfleet-redis-ca, optional: true}

apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels: {app.kubernetes.io/name: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8.8
          command: [sh, /etc/redis/start.sh]
          args: [--bind, 0.0.0.0, --maxmemory, 2gb]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: turnfleet-redis, key: password}
            - {name: REDISCLI_AUTH, value: $(REDIS_PASSWORD)}
          ports:
            - {name: redis, containerPort: 6379}
          # While Redis loads its data, the port is open but PING fails.
          startupProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [sh, -c, 'redis-cli -h "$HOSTNAME" ping | grep -q PONG']
            periodSeconds: 5
            timeoutSeconds: 5
          # Twice maxmemory: a backup or a rewrite forks, and accepted turns may go past maxmemory.
          resources:
            requests: {cpu: 500m, memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/redis, readOnly: true}
      volumes:
        - name: config
          configMap: {name: redis}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app.kubernetes.io/name: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}

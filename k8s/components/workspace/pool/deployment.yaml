apiVersion: apps/v1
kind: Deployment
metadata:
  name: tools
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 620 # the drain, and 20 s to report what is left
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        # The runtime's own profile forbids bubblewrap's namespaces. seccomp.jq makes this one, for every node.
        seccompProfile: {type: Localhost, localhostProfile: turnfleet-sandbox.json}
      containers:
        - name: turnfleet
          envFrom:
            - configMapRef: {name: turnfleet}
            - secretRef: {name: turnfleet-workspace, optional: true} # not the other pools' secret
          env:
            - {name: TURNFLEET_CONCURRENCY, value: "10"}
            - {name: TURNFLEET_DRAIN_SECONDS, value: "600"}
          # Nothing else bounds the CPU, or the total memory, of the model's commands.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "4", memory: 8Gi}
          volumeMounts:
            - {name: workspaces, mountPath: /workspaces}
      volumes:
        - name: workspaces
          persistentVolumeClaim: {claimName: workspaces}

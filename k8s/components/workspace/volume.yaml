apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: workspaces
spec:
  accessModes: [ReadWriteMany] # a conversation's next call may go to any pod of the pool
  resources:
    requests: {storage: 100Gi}

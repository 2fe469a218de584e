apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: tools-workspace
spec:
  scaleTargetRef: {name: tools-workspace}
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: max(turnfleet_load{namespace="turnfleet", role="tools", pool="workspace"})
        threshold: "7" # 70% of a pod's slots
        ignoreNullValues: "false" # no figure, as while Redis is away, changes nothing

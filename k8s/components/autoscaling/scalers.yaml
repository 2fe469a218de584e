apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: coordinator
spec:
  scaleTargetRef: {name: coordinator}
  maxReplicaCount: 100
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: max(turnfleet_load{namespace="turnfleet", role="coordinator"})
        threshold: "350" # 70% of a pod's slots
        ignoreNullValues: "false" # no figure, as while Redis is away, changes nothing
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: tools-default
spec:
  scaleTargetRef: {name: tools-default}
  maxReplicaCount: 100
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: max(turnfleet_load{namespace="turnfleet", role="tools", pool="default"})
        threshold: "140" # 70% of a pod's slots
        ignoreNullValues: "false" # no figure, as while Redis is away, changes nothing

# What all ScaledObjects have in common.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ScaledObject}
    patch: |
      apiVersion: keda.sh/v1alpha1
      kind: ScaledObject
      metadata:
        name: any
      spec:
        minReplicaCount: 2 # never 0: the signal comes from the coordinators
        advanced:
          horizontalPodAutoscalerConfig:
            behavior:
              scaleUp: # a burst counts until the rate limit is seen to hold it up
                stabilizationWindowSeconds: 45
              scaleDown: # slowly, since a pod that leaves hands its work over
                stabilizationWindowSeconds: 300
                policies:
                  - {type: Percent, value: 25, periodSeconds: 120}

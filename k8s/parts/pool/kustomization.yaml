# The workers of one pool of tools. base/tools shows how to name the pool.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [tools.yaml]
components: [../role]

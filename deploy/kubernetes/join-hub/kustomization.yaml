# Joins the sidecar to a hub. It needs the Secret hub-token: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [network.yaml]
patches:
  - target: {kind: StatefulSet, name: seamwitness}
    path: api.yaml

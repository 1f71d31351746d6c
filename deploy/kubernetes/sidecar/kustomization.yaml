# One sidecar, in a pod and a namespace of its own. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: seamwitness
resources: [namespace.yaml, network.yaml, services.yaml, statefulset.yaml]
components: [../site]

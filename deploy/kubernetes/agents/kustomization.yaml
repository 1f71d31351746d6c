# A namespace whose pods reach only the proxy. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agents
resources: [namespace.yaml, network.yaml]

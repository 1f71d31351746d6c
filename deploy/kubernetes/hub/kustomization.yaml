# The hub, without its database. It needs the Secret hub: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: seamwitness-hub
resources: [namespace.yaml, network.yaml, hub.yaml]
components: [../site]

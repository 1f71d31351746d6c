# An agent named coder. It needs a Secret and a ConfigMap: see docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: agents
resources: [job.yaml]
components: [../site]
images:
  - {name: my-agent, newName: registry.invalid/my-agent}

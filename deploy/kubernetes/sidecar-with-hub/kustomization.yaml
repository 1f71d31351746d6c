# Apply this instead of ../sidecar.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: seamwitness
resources: [../sidecar]
components: [../join-hub]

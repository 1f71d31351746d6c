apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default-deny
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# No rule admits DNS, since a lookup carries data out unrecorded.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-the-proxy
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: seamwitness}
          podSelector:
            matchLabels: {app.kubernetes.io/name: seamwitness}
      ports:
        - {port: 8080, protocol: TCP}

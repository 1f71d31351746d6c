apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default-deny
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: hub
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: seamwitness-hub}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: seamwitness}
          podSelector:
            matchLabels: {app.kubernetes.io/name: seamwitness}
        - namespaceSelector:
            matchLabels: {seamwitness/operators: "true"}
            matchExpressions: # Not even if someone gives it that label.
              - {key: kubernetes.io/metadata.name, operator: NotIn, values: [agents]}
      ports:
        - {port: 8471, protocol: TCP}
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # PostgreSQL, wherever it is. Add a `to` for yours.
    - ports:
        - {port: 5432, protocol: TCP}

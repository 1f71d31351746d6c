apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-the-hub
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: seamwitness}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: seamwitness-hub}
          podSelector:
            matchLabels: {app.kubernetes.io/name: seamwitness-hub}
      ports:
        - {port: 8471, protocol: TCP}

# What differs from one cluster to the next. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

images:
  - name: seamwitness
    newName: registry.invalid/seamwitness # Where you pushed it.
    newTag: 0.1.0

configMapGenerator:
  - name: site
    literals:
      - proxy-ip=10.96.0.80 # A free address near the start of the cluster's range for Services.
    options:
      annotations: {config.kubernetes.io/local-config: "true"}

# Agents have no DNS, so the proxy's Service has a fixed address, which goes into their hosts file.
replacements:
  - source: {kind: ConfigMap, name: site, fieldPath: data.proxy-ip}
    targets:
      - select: {kind: Service, name: proxy}
        fieldPaths: [spec.clusterIP]
      - select: {labelSelector: app.kubernetes.io/component=agent}
        fieldPaths: [spec.template.spec.hostAliases.0.ip]

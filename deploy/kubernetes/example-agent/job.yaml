apiVersion: batch/v1
kind: Job
metadata:
  name: coder
  labels: {app.kubernetes.io/component: agent} # By this, ../site fills in the proxy's address.
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app.kubernetes.io/name: coder}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Lookups then fail at once, instead of waiting for a server that the policy hides.
      dnsPolicy: None
      dnsConfig: {nameservers: [127.0.0.1]}
      hostAliases:
        - {ip: set-by-site, hostnames: [proxy.seamwitness.svc]}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1001
        runAsGroup: 1001
        fsGroup: 1001
        seccompProfile: {type: RuntimeDefault}

      initContainers:
        # The agent does not start if a direct connection succeeds, as it does where the cluster
        # ignores NetworkPolicies.
        - name: doctor
          image: seamwitness
          command: [seamwitness, doctor]
          envFrom:
            - secretRef: {name: coder-proxy}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}

        # It stops after the agent, and so sends the ledger's end.
        - name: pusher
          image: seamwitness
          restartPolicy: Always
          command: [seamwitness, ledger, push, --follow, /ledger]
          envFrom:
            - secretRef: {name: coder-proxy}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
            - {name: ledger, mountPath: /ledger, readOnly: true}

      containers:
        - name: agent
          image: my-agent
          env:
            - {name: HOME, value: /tmp}
          envFrom:
            - secretRef: {name: coder-proxy}
            - secretRef: {name: coder-keys, optional: true} # Its own API keys.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
            - {name: ledger, mountPath: /ledger}
            - {name: tmp, mountPath: /tmp}

      volumes:
        - {name: certs, configMap: {name: seamwitness-ca}}
        - {name: ledger, emptyDir: {}}
        - {name: tmp, emptyDir: {}}

apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: seamwitness
spec:
  replicas: 1 # A log has one writer. A second replica would have another log and another CA.
  serviceName: api
  selector:
    matchLabels: {app.kubernetes.io/name: seamwitness}
  template:
    metadata:
      labels: {app.kubernetes.io/name: seamwitness}
      annotations: {kubectl.kubernetes.io/default-container: api}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A Service named seamwitness-api would set SEAMWITNESS_API_PORT.
      # The roles stop in turn, each within --drain-seconds and twice --commit-seconds.
      terminationGracePeriodSeconds: 100
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001 # The kubelet makes each subPath as root, with the volume's group and mode.
        fsGroupChangePolicy: OnRootMismatch # Or each start would open the keys' modes to the group.
        seccompProfile: {type: RuntimeDefault}

      # They start in this order and stop in reverse: the proxy drains while the sink still
      # records, and the API then carries the last rows to the witnesses and the hub.
      initContainers:
        # The API's /data is read-only, so the points for the mounts inside it must be there first.
        - name: folders
          image: seamwitness
          command: [mkdir, -p, /data/api, /data/content-key, /data/received, /data/sockets/api]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          volumeMounts:
            - {name: data, subPath: log, mountPath: /data}

        - name: api
          image: seamwitness
          restartPolicy: Always
          command: [seamwitness, serve, --role, api]
          env:
            - {name: SEAMWITNESS_API_HOST, value: 0.0.0.0}
            - {name: SEAMWITNESS_PROXY_ADDRESS, value: "proxy.seamwitness.svc:8080"}
            - {name: SEAMWITNESS_LEDGERS, value: /ledgers} # Empty, so every agent owes a ledger.
          ports:
            - {name: api, containerPort: 8471}
          # /healthz needs the sink and the proxy, which wait for this startup probe.
          startupProbe: {tcpSocket: {port: api}, periodSeconds: 1, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /healthz, port: api}, periodSeconds: 5, timeoutSeconds: 5}
          livenessProbe: {tcpSocket: {port: api}, periodSeconds: 30, timeoutSeconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          volumeMounts:
            - {name: data, subPath: log, mountPath: /data, readOnly: true}
            - {name: data, subPath: content-key, mountPath: /data/content-key, readOnly: true}
            - {name: data, subPath: api-token, mountPath: /data/api}
            - {name: data, subPath: received, mountPath: /data/received, readOnly: true}
            - {name: api-socket, mountPath: /data/sockets/api, readOnly: true}
            - {name: api-tmp, mountPath: /tmp}

        - name: sink
          image: seamwitness
          restartPolicy: Always
          command: [seamwitness, serve, --role, sink]
          env:
            # True only if the cluster enforces NetworkPolicies.
            - {name: SEAMWITNESS_EGRESS_ENFORCED, value: "true"}
            # Not the proxy's folder, where it could replace log.vkey.
            - {name: SEAMWITNESS_CERTS, value: /data/public}
          startupProbe:
            exec: {command: [seamwitness, health, --role, sink]}
            periodSeconds: 3
            timeoutSeconds: 10
            failureThreshold: 600 # Without a snapshot, as after an upgrade, it checks the whole log.
          livenessProbe:
            exec: {command: [seamwitness, health, --role, sink]}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          volumeMounts:
            - {name: data, subPath: log, mountPath: /data}
            - {name: data, subPath: log-key, mountPath: /data/keys}
            - {name: data, subPath: content-key, mountPath: /data/content-key}
            - {name: data, subPath: received, mountPath: /data/received} # To erase from.
            - {name: proxy-socket, mountPath: /data/sockets/proxy}
            - {name: api-socket, mountPath: /data/sockets/api}
            # Or it would lie beside the log, within the API's reach.
            - {name: kernel-socket, mountPath: /data/sockets/kernel}

      containers:
        - name: proxy
          image: seamwitness
          command: [seamwitness, serve, --role, proxy]
          env:
            - {name: SEAMWITNESS_PROXY_HOST, value: 0.0.0.0}
          ports:
            - {name: proxy, containerPort: 8080}
          # `health` fails while the sink is down, which a restart of the proxy would not mend.
          startupProbe: {tcpSocket: {port: proxy}, periodSeconds: 1, failureThreshold: 60}
          readinessProbe:
            exec: {command: [seamwitness, health, --role, proxy]}
            periodSeconds: 15
            timeoutSeconds: 10
          livenessProbe: {tcpSocket: {port: proxy}, periodSeconds: 30, timeoutSeconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          volumeMounts:
            - {name: data, subPath: ca, mountPath: /data/ca}
            - {name: data, subPath: certs, mountPath: /certs}
            - {name: data, subPath: received, mountPath: /data/received}
            - {name: proxy-socket, mountPath: /data/sockets/proxy, readOnly: true}

      volumes:
        - {name: proxy-socket, emptyDir: {}}
        - {name: api-socket, emptyDir: {}}
        - {name: kernel-socket, emptyDir: {}}
        - {name: api-tmp, emptyDir: {}}

  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}

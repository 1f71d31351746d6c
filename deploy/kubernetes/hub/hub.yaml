apiVersion: apps/v1
kind: Deployment
metadata:
  name: hub
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: seamwitness-hub}
  template:
    metadata:
      labels: {app.kubernetes.io/name: seamwitness-hub}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: seamwitness-hub}
      containers:
        - name: hub
          image: seamwitness
          command: [seamwitness, hub]
          env:
            - {name: SEAMWITNESS_API_HOST, value: 0.0.0.0}
            - {name: SEAMWITNESS_API_TOKEN_FILE, value: /secrets/api-token}
            - {name: SEAMWITNESS_DATABASE_FILE, value: /secrets/database}
          ports:
            - {name: api, containerPort: 8471}
          # /healthz fails while the database is down, which a restart would not mend.
          startupProbe: {tcpSocket: {port: api}, periodSeconds: 2, failureThreshold: 60}
          readinessProbe: {httpGet: {path: /healthz, port: api}, periodSeconds: 5, timeoutSeconds: 5}
          livenessProbe: {tcpSocket: {port: api}, periodSeconds: 30, timeoutSeconds: 5}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}} # Until the Service has stopped sending to it.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: cache, mountPath: /tmp}
      volumes:
        - {name: secrets, secret: {secretName: hub}}
        - {name: cache, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: hub
spec:
  selector: {app.kubernetes.io/name: seamwitness-hub}
  ports:
    - {name: api, port: 8471}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hub
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # A database that is down must not block a node's drain.
  selector:
    matchLabels: {app.kubernetes.io/name: seamwitness-hub}

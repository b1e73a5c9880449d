# Workers keep nothing of their own: Kafka and ClickHouse hold it all. First:
#   kubectl create secret generic jobledger --from-file=kafka.password --from-file=clickhouse.password
apiVersion: v1
kind: ConfigMap
metadata:
  name: jobledger
data:
  jobledger.toml: |
    data = "/var/lib/jobledger/data"

    [kafka]
    bootstrap = "kafka.example.org:9093"
    tls = true
    user = "jobledger"
    password_file = "/run/secrets/jobledger/kafka.password"

    [clickhouse]
    url = "https://clickhouse.example.org:8443"
    user = "jobledger"
    password_file = "/run/secrets/jobledger/clickhouse.password"

    [metrics]
    listen = "0.0.0.0:9464"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobledger-worker
spec:
  replicas: 3 # more than the topic has partitions would stand idle
  # Workers of two releases must not write to one store.
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: jobledger-worker}
  template:
    metadata:
      labels: {app: jobledger-worker}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: jobledger:0.2.0 # where you pushed the image of deploy/Dockerfile
          args: [worker]
          ports:
            - {name: metrics, containerPort: 9464}
          # Not /readyz: a restart does not end an outage of Kafka or ClickHouse.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/jobledger, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/jobledger, readOnly: true}
            - {name: data, mountPath: /var/lib/jobledger}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: jobledger}}
        - {name: secrets, secret: {secretName: jobledger, defaultMode: 288}} # 0440
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobledger-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: jobledger-worker}

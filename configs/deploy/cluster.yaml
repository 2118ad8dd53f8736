# Three nodes at the edge, which share limits, bans and certificates through Redis. First:
#   kubectl create secret generic seawall --from-literal=secret=$(openssl rand -hex 32) --from-literal=redis=$(openssl rand -hex 32)
apiVersion: v1
kind: ConfigMap
metadata: {name: seawall}
data:
  policy.yaml: |
    watch: on
    redis: "redis://:${env:REDIS_PASSWORD}@seawall-redis:6379"
    secret_file: /run/secrets/seawall/secret
    ready_path: /-/ready
    drain_delay: 10s
    drain_timeout: 30s
    sites:
      - {hosts: [git.example.com], upstream: "gitea:3000", preset: gitea, tls: acme}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: seawall}
spec:
  replicas: 3
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app: seawall}}
  template:
    metadata: {labels: {app: seawall}}
    spec:
      # Above the drain's delay and timeout together.
      terminationGracePeriodSeconds: 45
      # Or the services below would set variables that begin with SEAWALL_.
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "0"}]
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: seawall}}}
      containers:
        - name: seawall
          image: seawall
          imagePullPolicy: IfNotPresent
          args: [--config, /etc/seawall/policy.yaml]
          env: [{name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: seawall, key: redis}}}]
          ports: [{name: http, containerPort: 80}, {name: https, containerPort: 443}]
          readinessProbe: {httpGet: {path: /-/ready, port: http}, periodSeconds: 3, failureThreshold: 2}
          livenessProbe: {exec: {command: [/usr/bin/seawall, status]}, periodSeconds: 20, timeoutSeconds: 10}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/seawall}
            - {name: secret, mountPath: /run/secrets/seawall}
            - {name: state, mountPath: /var/lib/seawall}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: policy, configMap: {name: seawall}}
        - {name: secret, secret: {secretName: seawall}}
        - {name: state, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: seawall}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: seawall}}
---
apiVersion: v1
kind: Service
metadata: {name: seawall}
spec:
  type: LoadBalancer
  # Keeps the clients' addresses.
  externalTrafficPolicy: Local
  selector: {app: seawall}
  ports: [{name: http, port: 80, targetPort: http}, {name: https, port: 443, targetPort: https}]
---
# New pods take their certificates from Redis, so it has a disk.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: seawall-redis}
spec:
  serviceName: seawall-redis
  selector: {matchLabels: {app: seawall-redis}}
  template:
    metadata: {labels: {app: seawall-redis}}
    spec:
      containers:
        - name: redis
          image: redis:7
          args: [--requirepass, $(REDIS_PASSWORD), --appendonly, "yes"]
          env: [{name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: seawall, key: redis}}}]
          readinessProbe: {tcpSocket: {port: 6379}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: seawall-redis}
spec:
  selector: {app: seawall-redis}
  ports: [{port: 6379}]

# Seawall in the pod of an application that listens on 127.0.0.1:3000, behind an ingress that ends the TLS.
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      # Above the drain's delay and timeout together.
      terminationGracePeriodSeconds: 45
      securityContext: {fsGroup: 65532}
      containers:
        - name: seawall
          image: seawall
          imagePullPolicy: IfNotPresent
          # Trust only the range of your ingress's pods.
          args: [--upstream, "127.0.0.1:3000", --shield, --trusted-proxy, 10.0.0.0/8, --ready-path, /-/ready, --drain-delay, 10s, --drain-timeout, 30s]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /-/ready, port: http}, periodSeconds: 3, failureThreshold: 2}
          livenessProbe: {exec: {command: [/usr/bin/seawall, status]}, periodSeconds: 20, timeoutSeconds: 10}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: state, mountPath: /var/lib/seawall}, {name: shm, mountPath: /dev/shm}]
        - name: app
          image: your-application
          # It must outlast Seawall's drain.
          lifecycle: {preStop: {sleep: {seconds: 40}}}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec:
  selector: {app: app}
  ports: [{name: http, port: 80, targetPort: http}]

# A cluster of two processes. To resize it, change `replicas` and `--addresses` together. Needs Kubernetes 1.28.
apiVersion: v1
kind: ConfigMap
metadata:
  name: driftband
data:
  driftband.toml: |
    [kafka]
    brokers = "kafka:9092"

    [state]
    max_streams = 200_000  # for each pod: at about 9 KB a stream, half its memory limit
---
apiVersion: v1
kind: Service
metadata:
  name: driftband
  labels: {app.kubernetes.io/name: driftband}
spec:
  clusterIP: None
  # No process is ready until all have found each other.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: driftband}
  ports:
    - {name: http, port: 8470}
    - {name: bytewax, port: 2101}
---
apiVersion: apps/v1
kind: StatefulSet  # for its pods' fixed names: all state is in Kafka
metadata:
  name: driftband
spec:
  serviceName: driftband
  replicas: 2
  podManagementPolicy: Parallel
  # A rolling update would join old and new processes in one cluster. Delete all the pods instead.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app.kubernetes.io/name: driftband}
  template:
    metadata:
      labels: {app.kubernetes.io/name: driftband}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise add DRIFTBAND_* variables for the service.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driftband
          # Build deploy/Dockerfile, push it to your registry, and name it here.
          image: registry.invalid/driftband:0.1.0
          args:
            - run
            - --config=/etc/driftband/driftband.toml
            - --process-id=$(PROCESS_ID)
            - --addresses=driftband-0.driftband:2101,driftband-1.driftband:2101
          env:
            - name: PROCESS_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
          envFrom:
            # Such as DRIFTBAND_KAFKA__CLIENT__SASL_PASSWORD.
            - secretRef: {name: driftband, optional: true}
          ports:
            - {name: http, containerPort: 8470}
            - {name: bytewax, containerPort: 2101}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/driftband, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: driftband}
        - name: tmp
          emptyDir: {}
---
# Bytewax's port has no authentication and unpickles what it receives: whoever reaches it can run code.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: driftband
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: driftband}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: driftband}
      ports: [{port: 2101}, {port: 8470}]
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 8470}]

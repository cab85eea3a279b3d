# The relay, for your own outbox: scores do not need it. The secret outbox-relay
# holds DATABASE_URL, CLOUD_INGESTION_URL and any other settings.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: outbox-relay
spec:
  replicas: 2
  # An old pod cannot work on the schema that a new one migrates to.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: outbox-relay}
  template:
    metadata:
      labels: {app.kubernetes.io/name: outbox-relay}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: outbox-relay
          image: patrolsync # Your build of the Dockerfile.
          command: [outbox-relay, forward]
          envFrom:
            - secretRef: {name: outbox-relay}
          env:
            # Off loopback, the operator API is closed unless the secret has OPS_TOKEN.
            # With one, /metrics needs it too: ../monitoring/podmonitors.yaml sends it. The probes need none.
            - {name: OPS_ADDR, value: ":9090"}
          ports:
            - {name: ops, containerPort: 9090}
          # Nothing answers until the schema is migrated.
          startupProbe:
            httpGet: {path: /api/health, port: ops}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /api/health, port: ops}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /api/ready, port: ops}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}

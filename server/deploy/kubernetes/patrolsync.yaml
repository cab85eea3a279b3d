# Replicas on Postgres. The secret patrolsync holds the settings: OSM_CLIENT_ID,
# OSM_CLIENT_SECRET, PUBLIC_URL, DATABASE_URL, ENCRYPTION_KEY and TRUSTED_PROXIES.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: patrolsync
spec:
  replicas: 2
  # An old pod cannot work on the schema that a new one migrates to.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: patrolsync}
  template:
    metadata:
      labels: {app.kubernetes.io/name: patrolsync}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: patrolsync
          image: patrolsync # Your build of the Dockerfile.
          # Without Postgres each pod would start on an SQLite of its own, and lose its awards when it ends.
          command:
            - sh
            - -c
            - |
              case "$DATABASE_URL" in
              *postgres*://*) exec patrolsync serve ;;
              *) echo "Replicas need Postgres: put DATABASE_URL=postgres://... in the secret patrolsync." >&2; exit 2 ;;
              esac
          envFrom:
            - secretRef: {name: patrolsync}
          env:
            # Off loopback, the operator API is closed unless the secret has OPS_TOKEN.
            # With one, /metrics needs it too: ../monitoring/podmonitors.yaml sends it. The probes need none.
            - {name: OPS_ADDR, value: ":9090"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: ops, containerPort: 9090}
          # Nothing answers until the schema is migrated and any quarantine is over.
          startupProbe:
            httpGet: {path: /api/health, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /api/health, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /api/ready, port: http}
            timeoutSeconds: 5
          lifecycle:
            # Requests go on arriving until the Service has heard that the pod is ending.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: patrolsync
spec:
  selector: {app.kubernetes.io/name: patrolsync}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: patrolsync
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: patrolsync}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: patrolsync
spec:
  tls:
    - hosts: [scores.example.org]
      secretName: patrolsync-tls
  rules:
    - host: scores.example.org
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: patrolsync
                port: {name: http}

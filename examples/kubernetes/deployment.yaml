# Not tried on a cluster. docs/health.md gives the rule that ties the numbers together.
# The image's ENTRYPOINT is drainit, and its server listens on $PORT.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: web
          image: IMAGE
          ports:
            - containerPort: 8080
          env:
            - {name: PORT, value: "8080"}
            - {name: DRAINIT_HEALTH_ADDR, value: "8081"}
            - {name: DRAINIT_DRAIN_DELAY, value: "5s"}
            - {name: DRAINIT_DRAIN_CONNECTIONS, value: "8080"}
            - {name: DRAINIT_TIMEOUT, value: "28s"}
          startupProbe:
            httpGet: {path: /startup, port: 8081}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /ready, port: 8081}
            periodSeconds: 2
            failureThreshold: 1
          livenessProbe:
            httpGet: {path: /live, port: 8081}
            periodSeconds: 10
            failureThreshold: 3

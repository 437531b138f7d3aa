# Not yet deployed. Replace IMAGE and REDIS_URL, and add the network access that your Redis needs.
# The worker has no port of its own, so drainit's endpoints answer on $PORT.
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: worker
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/minScale: "1"
        run.googleapis.com/cpu-throttling: "false" # a worker needs CPU between requests
    spec:
      containers:
        - image: IMAGE
          ports:
            - containerPort: 8080
          env:
            - {name: REDIS_URL, value: REDIS_URL}
            - {name: DRAINIT_HEALTH_ADDR, value: "8080"}
          startupProbe:
            httpGet: {path: /startup, port: 8080}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /live, port: 8080}

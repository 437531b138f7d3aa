# Not yet deployed. Replace IMAGE and REDIS_URL, and add the network access that your Redis needs.
apiVersion: run.googleapis.com/v1
kind: WorkerPool
metadata:
  name: worker
  annotations:
    run.googleapis.com/scalingMode: manual
    run.googleapis.com/manualInstanceCount: "2"
spec:
  template:
    spec:
      containers:
        - image: IMAGE
          env:
            - {name: REDIS_URL, value: REDIS_URL}

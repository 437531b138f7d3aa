# Not yet deployed. Replace IMAGE and REDIS_URL, and add the network access that your Redis needs.
apiVersion: run.googleapis.com/v1
kind: Job
metadata:
  name: worker
spec:
  template:
    spec:
      taskCount: 1
      template:
        spec:
          maxRetries: 3
          timeoutSeconds: 600
          containers:
            - image: IMAGE
              env:
                - {name: REDIS_URL, value: REDIS_URL}
                - {name: EXIT_WHEN_EMPTY, value: "1"}

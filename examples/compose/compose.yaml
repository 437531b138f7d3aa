# IMAGE has /usr/local/bin/drainit as its ENTRYPOINT, and a server on port 8080.
# docs/kubernetes.md gives the rule that ties the numbers together.
services:
  web:
    image: ${IMAGE:?name your image}
    stop_grace_period: 30s
    environment:
      DRAINIT_TIMEOUT: "28s"
      DRAINIT_DRAIN_CONNECTIONS: "8080"
    healthcheck:
      test: [CMD, /usr/local/bin/drainit, probe, "tcp://localhost:8080"]
      interval: 5s

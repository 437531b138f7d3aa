# docs/health.md gives the rule that ties the numbers together.
# The image's ENTRYPOINT is /drainit, and its server listens on $PORT.
services:
  web:
    image: ${IMAGE:?name your image}
    stop_grace_period: 30s
    environment:
      PORT: "8080"
      DRAINIT_HEALTH_ADDR: "8081"
      DRAINIT_DRAIN_DELAY: "5s"
      DRAINIT_DRAIN_CONNECTIONS: "8080"
      DRAINIT_TIMEOUT: "28s"
    healthcheck:
      test: ["CMD", "/drainit", "probe"]
      interval: 2s
      retries: 1
      timeout: 2s
      start_period: 2m

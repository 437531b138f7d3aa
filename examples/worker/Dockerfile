# From the top of the checkout, after make build:
#   podman build -f examples/worker/Dockerfile -t worker .
ARG BASE=node:22-slim
FROM ${BASE}
WORKDIR /app
COPY examples/worker/package*.json examples/worker/.npmrc ./
RUN npm ci --omit=dev --no-audit --no-fund
COPY examples/worker/worker.js ./
COPY bin/drainit /usr/local/bin/
USER 1000:1000
ENTRYPOINT ["drainit", "--"]
CMD ["npm", "start"]

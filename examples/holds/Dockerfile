# From the top of the checkout, after make build:
#   podman build -f examples/holds/Dockerfile -t long-job .
ARG BASE=busybox
FROM ${BASE}
# In PATH, so that a command or a script can call drainit hold by name.
COPY bin/drainit /usr/local/bin/
COPY examples/holds/long-job.sh /
USER 1000:1000
ENTRYPOINT ["drainit", "--holds", "--"]
CMD ["drainit", "hold", "--notify", "USR1", "--", "/long-job.sh"]

# The image for COPY --from, and for an init container that runs "drainit copy".
# make dist puts this file beside the binaries.
FROM scratch
ARG TARGETARCH
COPY drainit-linux-${TARGETARCH} /usr/local/bin/drainit
# Users' Dockerfiles name this path. COPY cannot make a link.
COPY drainit-linux-${TARGETARCH} /drainit
ENTRYPOINT ["/drainit", "--"]

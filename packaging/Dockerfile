# The image for COPY --from. make dist puts this file beside the binaries.
FROM scratch
ARG TARGETARCH
COPY drainit-linux-${TARGETARCH} /drainit
ENTRYPOINT ["/drainit", "--"]

name: drainit
arch: ${PACKAGE_ARCH}
version: ${VERSION}
section: admin
maintainer: The drainit authors
license: MIT
description: |
  container init that stops a service without losing work
  drainit runs as PID 1, forwards signals, reaps orphans, serves readiness and
  liveness endpoints, and waits for every process of the service to finish.
contents:
  - src: ${STAGE}/drainit
    dst: /usr/bin/drainit
    expand: true
    file_info: {mode: 0755}
  - src: ${STAGE}/drainit.1.gz
    dst: /usr/share/man/man1/drainit.1.gz
    expand: true
    file_info: {mode: 0644}
  - src: LICENSE
    dst: /usr/share/doc/drainit/copyright
    file_info: {mode: 0644}

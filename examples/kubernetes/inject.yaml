# Adds drainit to IMAGE without rebuilding it. DRAINIT_IMAGE is the scratch image of docs/install.md.
# The three securityContexts are not for drainit: they are what the restricted profile asks of any pod.
apiVersion: v1
kind: Pod
metadata:
  name: worker
spec:
  securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
  volumes:
    - {name: drainit, emptyDir: {}}
  initContainers:
    - name: drainit
      image: DRAINIT_IMAGE
      command: [/drainit, copy, /injected]
      volumeMounts:
        - {name: drainit, mountPath: /injected}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, readOnlyRootFilesystem: true}
  containers:
    - name: worker
      image: IMAGE
      # This replaces the image's ENTRYPOINT and CMD, so repeat both after the --.
      command: [/injected/drainit, --, ./worker]
      volumeMounts:
        - {name: drainit, mountPath: /injected, readOnly: true}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, readOnlyRootFilesystem: true}

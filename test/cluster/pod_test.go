//go:build cluster

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// wrappedWorker is a script that would die of the signal, and take its worker along.
const wrappedWorker = "puppet worker -drain 2s; echo the rest of the script"

func finishedItsWork(logs *rig.Output) {
	logs.AwaitEnd()
	logs.Has("worker got TERM", "worker done", "shutdown_complete")
	logs.Lacks("the rest of the script", "ERROR")
}

// startPod runs the arguments once under the image's ENTRYPOINT. The finalizer
// keeps the pod's status readable after it has been deleted.
func (n namespace) startPod(args ...string) {
	n.t.Helper()
	n.kubectl(append(words{"run", "p", "--image", drainitImage, "--restart", "Never",
		"--overrides", `{"metadata": {"finalizers": ["example.com/test"]}}`}, args...)...)
}

const terminated = ".status.containerStatuses[0].state.terminated"

func TestWrappedWorkerFinishesOnDeletePod(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.startPod("--", "sh", "-c", wrappedWorker)
	logs := n.logs("pod/p")
	logs.Await("worker ready")
	n.kubectl("delete", "pod/p", "--wait=false")
	finishedItsWork(logs)
	n.awaitField("pod/p", terminated+".reason")
	rig.Equal(t, "the message of a clean stop", n.get("pod/p", terminated+".message"), "")
}

func TestTerminationMessageNamesTheCause(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		args       words
		stop       bool
		code, says string
	}{
		"a missing command": {words{"--", "no-such-command"}, false, "127", "no-such-command"},
		"the timeout":       {words{"--env", "DRAINIT_TIMEOUT=1s", "--", "puppet", "worker", "-drain", "1h"}, true, "137", "SIGKILL"},
		// drainit has no timeout, and the kubelet kills it after the default 30 s.
		"the grace period":              {words{"--", "puppet", "worker", "-drain", "1h"}, true, "137", "grace period"},
		"a failure that a script hides": {words{"--", "sh", "-c", "trap 'kill $p; wait $p; exit 0' TERM; puppet worker -drain 0s -exit 3 & p=$!; wait $p"}, true, "0", "puppet"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t)
			n.startPod(c.args...)
			if c.stop {
				n.logs("pod/p").Await("worker ready")
				n.kubectl("delete", "pod/p", "--wait=false")
			}
			rig.Equal(t, "exit code", n.awaitField("pod/p", terminated+".exitCode"), c.code)
			message := n.get("pod/p", terminated+".message")
			t.Log(message)
			rig.InOrder(t, message, c.says)
			rig.Equal(t, "it is one plain line", strings.ContainsAny(message, "\n{"), false)
			rig.InOrder(t, n.kubectl("describe", "pod/p"), "Message:", message)
		})
	}
}

// drainit writes no message here, since that would hide the worker's own account of its failure.
func TestFailedStopFallsBackToTheLogs(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.apply(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "finalizers": ["example.com/test"]},
		"spec": {"restartPolicy": "Never", "containers": [{"name": "p", "image": "` + drainitImage + `",
		"args": ["puppet", "worker", "-drain", "0s", "-exit", "3"], "terminationMessagePolicy": "FallbackToLogsOnError"}]}}`)
	n.logs("pod/p").Await("worker ready")
	n.kubectl("delete", "pod/p", "--wait=false")
	rig.Equal(t, "exit code", n.awaitField("pod/p", terminated+".exitCode"), "3")
	message := n.awaitField("pod/p", terminated+".message")
	rig.InOrder(t, message, "worker got TERM")
	rig.InOrder(t, message, `"outcome":"failed"`)
}

// With this replacement policy, Kubernetes goes by a deleted pod's exit code.
const indexedJob = `apiVersion: batch/v1
kind: Job
metadata: {name: task}
spec:
  completionMode: Indexed
  completions: 1
  backoffLimit: 0
  podReplacementPolicy: Failed
  template:
    spec:
      restartPolicy: Never
      containers: [{name: task, image: "%s", args: [puppet, worker, -drain, 1s]}]
`

func TestInterruptedJobIsNotCountedComplete(t *testing.T) {
	t.Parallel()
	for image, want := range map[string]string{drainitImage: "Failed", tiniImage: "Complete"} {
		t.Run(image, func(t *testing.T) {
			t.Parallel()
			n := newNamespace(t)
			n.apply(fmt.Sprintf(indexedJob, image))
			n.awaitField("job/task", ".status.active")
			pod := n.kubectl("get", "pods", "--output", "name")
			logs := n.logs(pod)
			logs.Await("worker ready")
			n.kubectl("delete", pod)
			logs.Await("worker done")
			rig.Equal(t, "the Job's end", n.awaitField("job/task", ".status.conditions[1].type"), want)
		})
	}
}

func TestInitContainerAddsDrainitUnderTheRestrictedProfile(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.kubectl("label", "namespace", n.name, "pod-security.kubernetes.io/enforce=restricted")
	_, err := try("", n.command("run", "unrestricted", "--image", plainImage)...)
	rig.InOrder(t, fmt.Sprint(err), "violates PodSecurity")

	inject := func(name, command string) {
		n.apply(example(t, "kubernetes/inject.yaml", "DRAINIT_IMAGE", releaseImage, "IMAGE", plainImage, "./worker", command,
			"metadata:\n  name: worker", "metadata:\n  name: "+name))
	}
	inject("worker", `sh, -c, "`+wrappedWorker+`"`)
	inject("broken", "no-such-command")
	logs := n.logs("pod/worker")
	logs.Await("worker ready")
	rig.Equal(t, "PID 1", n.kubectl("exec", "pod/worker", "--", "cat", "/proc/1/comm"), "drainit")
	n.kubectl("delete", "pod/worker")
	finishedItsWork(logs)
	rig.InOrder(t, n.awaitField("pod/broken", ".status.containerStatuses[0].lastState.terminated.message"), "no-such-command")
}

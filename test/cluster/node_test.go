//go:build cluster

package cluster

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

const (
	nodeName     = "node"
	nodeIP       = "10.88.0.1"
	podRange     = "10.88.0.0/24"
	serviceRange = "10.96.0.0/24"

	podNetwork = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isGateway": true,
	"ipam": {"type": "host-local", "subnet": "` + podRange + `"}}]}`

	kubeconfig = `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://` + nodeIP + `:6443", certificate-authority: %s}}]
users: [{name: test, user: {token: %s}}]
`

	// The disk may be nearly full with no fault of the tests', so nothing is evicted for that.
	kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
evictionHard: {memory.available: 50Mi}
imageGCHighThresholdPercent: 100
`
)

// kubernetes is one node with a control plane and kube-proxy, and no DNS or ingress.
var kubernetes = fixture{name: "Kubernetes", setUp: func(t *testing.T) {
	engine.need(t)
	// A bridge with no address of its own takes a pod's, and changes it when that pod goes.
	feed(t, "link add pods address 02:00:00:00:00:01 type bridge\naddress add "+nodeIP+"/24 dev pods\nlink set pods up\n"+
		"route add "+serviceRange+" dev pods\n", "ip", "-batch", "-")

	token, key, certificate := rand.Text(), scratch+"/accounts.key", scratch+"/pki/apiserver.crt"
	run(t, "openssl", "genrsa", "-out", key, "2048")
	config := rig.WriteFile(t, scratch, ".kube/config", fmt.Sprintf(kubeconfig, certificate, token), 0o600)
	daemon(t, "etcd", "--data-dir", "/run/etcd")
	daemon(t, "kube-apiserver", "--etcd-servers", "http://127.0.0.1:2379", "--advertise-address", nodeIP, "--cert-dir", scratch+"/pki",
		"--token-auth-file", rig.WriteFile(t, scratch, "tokens", token+",test,1,system:masters\n", 0o600), "--authorization-mode", "RBAC",
		"--service-account-issuer", "https://"+nodeName, "--service-account-key-file", key, "--service-account-signing-key-file", key,
		"--service-cluster-ip-range", serviceRange, "--kubelet-preferred-address-types", "InternalIP")
	run(t, "docker", "save", "--output", "images.tar", plainImage, drainitImage, tiniImage, releaseImage, pauseImage)
	run(t, "ctr", "--namespace", "k8s.io", "images", "import", "images.tar")
	await(t, "kube-apiserver", "kubectl", "get", "--raw", "/readyz")

	alone := words{"--kubeconfig", config, "--leader-elect=false", "--secure-port", "0"}
	daemon(t, "kube-scheduler", alone...)
	daemon(t, "kube-controller-manager", append(alone, "--root-ca-file", certificate, "--service-account-private-key-file", key)...)
	daemon(t, "kubelet", "--kubeconfig", config, "--node-ip", nodeIP, "--root-dir", scratch+"/kubelet",
		"--config", rig.WriteFile(t, scratch, "kubelet.yaml", kubeletConfig, 0o644))
	await(t, "kubelet", "kubectl", "wait", "--for", "condition=Ready", "node/"+nodeName)
	// The zeros leave the machine's conntrack settings alone.
	daemon(t, "kube-proxy", "--kubeconfig", config, "--proxy-mode", "iptables", "--cluster-cidr", podRange, "--oom-score-adj", "0",
		"--conntrack-max-per-core", "0", "--conntrack-tcp-timeout-established", "0", "--conntrack-tcp-timeout-close-wait", "0")
	await(t, "kube-proxy", "iptables", "--table", "nat", "--list-rules", "KUBE-SERVICES")
}}

// namespace is one test's part of the cluster.
type namespace struct {
	t    *testing.T
	name string
}

func newNamespace(t *testing.T) namespace {
	t.Helper()
	kubernetes.need(t)
	n := namespace{t, "test-" + strings.ToLower(rand.Text()[:8])}
	n.kubectl("create", "namespace", n.name)
	t.Cleanup(func() {
		if t.Failed() {
			pods, _ := try("", n.command("describe", "pods")...)
			t.Log(pods)
		}
		n.kubectl("delete", "namespace", n.name, "--wait=false")
	})
	n.kubectl("wait", "--for", "create", "serviceaccount/default", "--timeout", patience.String())
	return n
}

func (n namespace) command(args ...string) words {
	return append(words{"kubectl", "--namespace", n.name}, args...)
}

func (n namespace) kubectl(args ...string) string {
	n.t.Helper()
	return run(n.t, n.command(args...)...)
}

func (n namespace) apply(manifest string) {
	n.t.Helper()
	feed(n.t, manifest, n.command("apply", "--filename", "-")...)
}

// get returns a field of an object, by its JSONPath.
func (n namespace) get(object, field string) string {
	n.t.Helper()
	return n.kubectl("get", object, "--output", "jsonpath={"+field+"}")
}

// awaitField waits for a field to be set, and returns it.
func (n namespace) awaitField(object, field string) string {
	n.t.Helper()
	n.kubectl("wait", object, "--for", "jsonpath={"+field+"}", "--timeout", patience.String())
	return n.get(object, field)
}

// logs follows a pod's output from its start.
func (n namespace) logs(pod string) *rig.Output {
	n.t.Helper()
	n.kubectl("wait", pod, "--for", "condition=Ready", "--timeout", patience.String())
	return follow(n.t, n.command("logs", "--follow", pod)...)
}

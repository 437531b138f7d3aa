package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/drainit/drainit/test/rig"
)

// notMeasured marks what an init does not do.
const notMeasured = -1

// settle lets an init finish its start-up and fall asleep.
const settle = 500 * time.Millisecond

func size(c contender) float64 {
	info, err := os.Stat(c.path)
	must(err)
	return float64(info.Size())
}

// probed returns drainit's private memory after 5,000 probes and after 50,000.
var probed = sync.OnceValues(func() (early, late float64) {
	port := rig.Port()
	r := start(contender{"drainit", rig.Drainit()}, rig.Spec{Args: []string{"--health-addr", port}}, "puppet", "signals")
	defer r.end()
	r.await("listening")
	paths := []string{"/ready", "/live", "/startup", "/status", "/metrics"}
	for i := range 50_000 {
		if reply := rig.Get(port, paths[i%len(paths)]); reply.Status != 200 {
			must(errors.New("a probe failed: " + reply.Body))
		}
		if i == 5000 {
			early = r.privateKiB()
		}
	}
	return early, r.privateKiB()
})

func memory(c contender) float64 {
	if c.isDrainit() {
		_, late := probed()
		return late
	}
	r := start(c, rig.Spec{}, "puppet", "signals")
	defer r.end()
	r.await("listening")
	return r.privateKiB()
}

func growth(c contender) float64 {
	if !c.isDrainit() {
		return notMeasured
	}
	early, late := probed()
	return max(late-early, 0)
}

func startToExit(c contender) float64 {
	cmd := exec.Command("unshare", "-pf", "--mount-proc", c.path, "--", "/bin/true")
	began := time.Now()
	must(cmd.Run())
	return time.Since(began).Seconds() * 1e3
}

// latency is from kill to the service's return from its wait. SIGUSR1 is
// drainit's worst case, since it must first rule out HAProxy.
func latency(c contender) float64 {
	r := start(c, rig.Spec{}, "puppet", "echo")
	defer r.end()
	var arrived int64
	must(binary.Read(r.out, binary.NativeEndian, &arrived))
	var samples []float64
	for range 300 {
		time.Sleep(3 * time.Millisecond) // signals are rare, and find the init asleep
		sent := time.Now().UnixNano()
		must(r.Process.Signal(syscall.SIGUSR1), binary.Read(r.out, binary.NativeEndian, &arrived))
		samples = append(samples, float64(arrived-sent)/1e3)
	}
	return median(samples)
}

func reapOrphans(c contender) float64 {
	r := start(c, rig.Spec{}, "sh", "-c", `sleep 0.2; echo begin; i=0; while [ $i -lt 20000 ]; do (: &); i=$((i+1)); done; echo end; exec sleep 1000`)
	defer r.end()
	r.await("begin")
	before := r.cpu()
	r.await("end")
	time.Sleep(settle)
	return r.cpu() - before
}

func idleWakeUps(c contender) float64 {
	spec := rig.Spec{}
	if c.isDrainit() {
		spec.Args = []string{"--health-addr", rig.Port()}
	}
	r := start(c, spec, "sh", "-c", "echo ready; exec sleep 1000")
	defer r.end()
	r.await("ready")
	time.Sleep(settle)
	before := r.sleeps()
	time.Sleep(130 * time.Second)
	return r.sleeps() - before
}

func stopScaling(c contender) float64 {
	if !c.isDrainit() { // the others leave the processes to the kernel's SIGKILL
		return notMeasured
	}
	cpuToStop := func(processes int) float64 {
		// The hook keeps drainit's threads there to be read.
		r := start(c, rig.Spec{Args: []string{"--post-stop", "sh -c 'echo stopped; exec sleep 9'"}},
			"sh", "-c", fmt.Sprintf(`i=1; while [ $i -lt %d ]; do sleep 1000 & i=$((i+1)); done; echo ready; wait`, processes))
		defer r.end()
		r.await("ready")
		time.Sleep(settle)
		before := r.cpu()
		must(r.Process.Signal(syscall.SIGTERM))
		r.await("stopped")
		return r.cpu() - before
	}
	return cpuToStop(1000) / cpuToStop(100)
}

package main

import (
	"encoding/binary"
	"fmt"
	"syscall"
	"time"

	"github.com/drainit/drainit/test/rig"
)

// latency is from kill to the service's return from its wait. SIGUSR1 is
// drainit's worst case, since it must first rule out HAProxy.
func latency(c contender) float64 {
	r := start(c, rig.Spec{}, "puppet", "echo")
	defer r.end()
	var arrived int64
	must(binary.Read(r.out, binary.NativeEndian, &arrived))
	var samples []float64
	for range 50 {
		time.Sleep(3 * time.Millisecond) // signals are rare, and find the init asleep
		sent := time.Now().UnixNano()
		must(r.Process.Signal(syscall.SIGUSR1), binary.Read(r.out, binary.NativeEndian, &arrived))
		samples = append(samples, float64(arrived-sent)/1e3)
	}
	return median(samples)
}

func reapOrphans(c contender) float64 {
	const orphans = 5000
	r := start(c, rig.Spec{}, "sh", "-c",
		fmt.Sprintf(`sleep 0.2; echo begin; i=0; while [ $i -lt %d ]; do (: &); i=$((i+1)); done; echo end; exec sleep 1000`, orphans))
	defer r.end()
	r.await("begin")
	before := r.cpu()
	r.await("end")
	time.Sleep(settle)
	return (r.cpu() - before) * 1e3 / orphans
}

func idleWakeUps(c contender) float64 {
	spec := rig.Spec{}
	if c.isDrainit() {
		spec.Args = []string{"--health-addr", rig.Port()}
	}
	r := start(c, spec, sleeper...)
	defer r.end()
	r.await("ready")
	time.Sleep(settle)
	before := r.sleeps()
	time.Sleep(130 * time.Second)
	return r.sleeps() - before
}

// The other inits leave the processes to the kernel's SIGKILL.
var stopScaling = drainitOnly(func(c contender) float64 {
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
})

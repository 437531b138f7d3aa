package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/drainit/drainit/test/rig"
)

func size(c contender) float64 {
	info, err := os.Stat(c.path)
	must(err)
	return float64(info.Size())
}

// memoryAtRest measures a field of /proc/PID/status.
func memoryAtRest(field string) func(contender) float64 {
	return func(c contender) float64 {
		r := start(c, rig.Spec{}, sleeper...)
		defer r.end()
		r.await("ready")
		time.Sleep(settle)
		return r.status(field)
	}
}

// peaks are drainit's most private memory in the first half of a load, and in all of it.
// The first half is a warm-up: rare paths touch their pages, and the collector first runs.
type peaks struct{ early, overall float64 }

// Each load runs once, for two rows. An exec check is slower.
var (
	plainChecks = sync.OnceValue(func() peaks { return underLoad(5000) })
	execCheck   = sync.OnceValue(func() peaks { return underLoad(2500, "--live-check", "exec:/bin/true") })
)

func peak(load func() peaks) func(contender) float64 {
	return drainitOnly(func(contender) float64 { return load().overall })
}

func growth(load func() peaks) func(contender) float64 {
	return drainitOnly(func(contender) float64 { return load().overall - load().early })
}

// underLoad packs hours of probes and checks into seconds. The load is a count
// and not a time, so a slow machine gives the same figures.
func underLoad(runsOfEachCheck int, flags ...string) peaks {
	const probes = 50_000
	health, service := rig.Port(), rig.Port()
	env := []string{"PORT=" + service}
	for i := range 45 { // an exec check is given a copy
		env = append(env, fmt.Sprintf("VARIABLE_%d=a value of the usual length", i))
	}
	r := start(contender{"drainit", rig.Drainit()}, rig.Spec{Env: env, Args: append(flags,
		"--health-addr", health, "--check-interval", "1ms", "--check-timeout", "20s",
		"--live-check", "file:/", "--live-check", "http://127.0.0.1:"+service+"/",
	)}, "puppet", "serve", "127.0.0.1:"+service)
	defer r.end()
	r.await("serving")
	awaitPasses(health, 1)

	var p peaks
	paths := []string{"/ready", "/live", "/startup", "/status", "/metrics"}
	for percent := 1; percent <= 100; percent++ {
		for i := range probes / 100 {
			get(health, paths[i%len(paths)])
		}
		awaitPasses(health, float64(runsOfEachCheck*percent/100))
		p.overall = max(p.overall, r.status("RssAnon"))
		if percent <= 50 {
			p.early = p.overall
		}
	}
	return p
}

func get(port, path string) string {
	reply := rig.Get(port, path)
	if reply.Status != 200 {
		must(fmt.Errorf("%s answered %d: %s", path, reply.Status, reply.Body))
	}
	return reply.Body
}

var passesMetric = regexp.MustCompile(`(?m)^drainit_check_runs_total\{.*result="pass".*\} (\d+)$`)

// awaitPasses waits until every check has passed so many times.
func awaitPasses(port string, want float64) {
	for began := time.Now(); time.Since(began) < rig.Patience; time.Sleep(5 * time.Millisecond) {
		counts := passesMetric.FindAllStringSubmatch(get(port, "/metrics"), -1)
		enough := len(counts) > 0
		for _, count := range counts {
			enough = enough && number(count[1]) >= want
		}
		if enough {
			return
		}
	}
	must(errors.New("the checks do not pass: " + get(port, "/status")))
}

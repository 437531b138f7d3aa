//go:build real

package real

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drainit/drainit/test/rig"
	"github.com/drainit/drainit/test/trees"
)

func TestNPMStartDrains(t *testing.T) {
	t.Parallel()
	rig.Need(t, "npm")
	trees.NPM.Check(t, rig.Spec{})
	trees.NPM.Check(t, rig.Spec{NotPID1: true})
}

// worker returns examples/worker, with pairs of texts replaced in its source.
func worker(t *testing.T, redisPort string, replace ...string) rig.Spec {
	t.Helper()
	rig.Need(t, "npm")
	dir := rig.Dir(t)
	run(t, "", "cp", "-r", rig.Source("examples/worker")+"/.", dir)
	source := rig.ReadFile(t, dir+"/worker.js")
	for i := 0; i < len(replace); i += 2 {
		rig.InOrder(t, source, replace[i])
	}
	rig.WriteFile(t, dir, "worker.js", strings.NewReplacer(replace...).Replace(source), 0o644)
	return rig.Spec{Dir: dir, Env: words{"HOME=" + dir, "REDIS_URL=redis://127.0.0.1:" + redisPort}, Args: words{"--", "npm", "start"}}
}

func TestHundredJobsThroughThirtyTwoStops(t *testing.T) {
	t.Parallel()
	const jobs, stops, work = 100, 32, 60 * time.Millisecond
	port := rig.Port()
	startRedis(t, port)
	monitor := rig.Start(t, rig.Spec{Program: rig.Need(t, "redis-cli"), Args: words{"-p", port, "monitor"}})
	monitor.Out.Await("OK")
	spec, added := worker(t, port), 0
	start := func(name string, newJobs int, env ...string) *rig.Run {
		for range newJobs {
			added++
			redis(t, port, "XADD", "jobs", fmt.Sprint(added, "-0"), "n", strconv.Itoa(added))
		}
		life := spec
		life.Env = append(append(env, "WORKER_NAME="+name, "WORK_MS=60", "TAKEOVER_MS=0"), spec.Env...)
		return rig.Start(t, life)
	}

	random, leftByKills := rand.New(rand.NewPCG(1, 5)), 0
	for life := range stops {
		name := "life-" + strconv.Itoa(life)
		r := start(name, 3)
		r.Out.Await("claimed")
		time.Sleep(time.Duration(random.Int64N(int64(3 * work)))) // the seeded moment
		kill := life%2 == 0
		if kill {
			r.Signal(syscall.SIGKILL)
			r.Exits(-9)
		} else {
			r.Stops(0)
			r.Out.Has("stopped")
		}
		pending := redis(t, port, "XPENDING", "jobs", "workers", "-", "+", "10", name)
		if pending != "" && !kill {
			t.Fatalf("SIGTERM left a job to be redone: %s", pending)
		} else if pending != "" {
			leftByKills++
		}
	}
	start("last", jobs-added, "EXIT_WHEN_EMPTY=1").Exits(0)

	rig.Equal(t, "outputs", redis(t, port, "HLEN", "results"), strconv.Itoa(jobs))
	monitor.Out.Await("HLEN")
	commands := monitor.Out.String()
	for n := 1; n <= jobs; n++ {
		id := fmt.Sprint(n, "-0")
		rig.Equal(t, "output of "+id, redis(t, port, "HGET", "results", id), strconv.Itoa(n*n))
		saved, acked := strings.Index(commands, `"HSETNX" "results" "`+id), strings.Index(commands, `"XACK" "jobs" "workers" "`+id)
		if saved < 0 || acked < saved {
			t.Fatalf("%s was not acknowledged, or was before its checkpoint", id)
		}
	}
	t.Logf("%d jobs, %d stops; %d SIGKILLs left a job that the next worker took over", jobs, stops, leftByKills)
	if leftByKills == 0 {
		t.Error("no takeover was tested")
	}
}

func TestDrillJudgesTheWorker(t *testing.T) {
	t.Parallel()
	const inOrder = "  await save(job, result);\n  await acknowledge(job);\n"
	for name, c := range map[string]struct {
		replace words
		code    int
	}{
		"as it is":                   {nil, 0},
		"acknowledging when claimed": {words{inOrder, "  await save(job, result);\n", "  const result =", "  await acknowledge(job);\n  const result ="}, 1},
		"acknowledging, then saving": {words{inOrder, "  await acknowledge(job);\n  await save(job, result);\n"}, 1},
		"exiting in its handler":     {words{"stopping = true;", "process.exit();"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			port := rig.Port()
			startRedis(t, port)
			redis(t, port, "-r", "10", "XADD", "jobs", "*", "n", "1")
			spec := worker(t, port, c.replace...)
			spec.Env = append(spec.Env, "WORK_MS=2000")
			spec.Args = append(words{"drill", "--runs", "2", "--seed", "3", "--after-line", "claimed", "--expect", "saved", "--expect", "acked", "--forbid", "claimed"}, spec.Args...)
			r := rig.Start(t, spec)
			r.Exits(c.code)
			r.Out.Has(map[int]string{0: "PASS: 2 of 2", 1: "expected_missing"}[c.code])
		})
	}
}

// stopAtRandom stops a run soon after it prints began. It returns the exit code
// and the file "log" of the run's directory, where it has noted the request.
func stopAtRandom(t *testing.T, random *rand.Rand, spec rig.Spec, began string) (int, string) {
	t.Helper()
	path := rig.WriteFile(t, spec.Dir, "log", "", 0o644)
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	rig.Must(t, err)
	r := rig.Start(t, spec)
	r.Out.Await(began)
	time.Sleep(time.Duration(random.Int64N(int64(80 * time.Millisecond)))) // the seeded moment
	r.Signal(syscall.SIGTERM)
	_, err = log.WriteString("request\n")
	rig.Must(t, err)
	rig.Must(t, log.Close())
	return r.Wait(), rig.ReadFile(t, path)
}

func TestShellLoopUnderHoldsCutsNoUnit(t *testing.T) {
	t.Parallel()
	dir, random, inUnit := rig.Dir(t), rand.New(rand.NewPCG(1, 6)), 0
	rig.WriteFile(t, dir, "process-one-job", "#!/bin/sh\necho begin >> log; echo unit; sleep 0.02; echo end >> log\n", 0o755)
	// A hold that was asked for before the request may begin just after it.
	sound := regexp.MustCompile(`^(ask\nbegin\nend\n)*(ask\n)?(begin\n)?(end\n)?request\n(begin\n)?(end\n)?(ask\n)?$`)
	for range 50 {
		loop := words{"--holds", "--", "sh", "-c", "while echo ask >> log; drainit hold -- ./process-one-job; do :; done"}
		code, text := stopAtRandom(t, random, rig.Spec{Dir: dir, Args: loop}, "unit")
		if code != 0 && code != 143 || !sound.MatchString(text) || strings.Count(text, "begin") != strings.Count(text, "end") {
			t.Fatalf("exit code %d after:\n%s", code, text)
		}
		inUnit += strings.Count(text, "request\nend")
	}
	t.Logf("%d of 50 stops fell inside a unit", inUnit)
	if inUnit == 0 {
		t.Error("no hold was tested")
	}
}

// Both jobs, and the child that each waits for, would die of the signal.
func TestRepeatCutsNoJobInFiftyStops(t *testing.T) {
	t.Parallel()
	dir, random, inJob := rig.Dir(t), rand.New(rand.NewPCG(1, 13)), 0
	jobs := []words{
		{rig.WriteFile(t, dir, "process-one-job", "#!/bin/sh\necho begin >> log; echo job; sleep 0.04 && echo end >> log\n", 0o755)},
		{rig.Need(t, "node"), "-e", `const note = (line) => fs.appendFileSync("log", line + "\n");
			note("begin"); console.log("job"); child_process.execFileSync("sleep", ["0.04"]); note("end")`},
	}
	// A run that was started before the request may begin its job just after it.
	sound := regexp.MustCompile(`^(begin\nend\n)*(request\n|begin\nrequest\nend\n|request\nbegin\nend\n)$`)
	for stop := range 50 {
		code, text := stopAtRandom(t, random, rig.Spec{Dir: dir, Args: append(words{"--repeat", "--"}, jobs[stop%2]...)}, "job")
		if code != 0 || !sound.MatchString(text) {
			t.Fatalf("exit code %d after:\n%s", code, text)
		}
		inJob += strings.Count(text, "request\nend")
	}
	t.Logf("%d of 50 stops fell inside a job", inJob)
	if inJob == 0 {
		t.Error("no stop fell inside a job")
	}
}

func TestLongJobSavesItsPlaceInTheExampleImage(t *testing.T) {
	for name, engine := range map[string]words{"runc": nil, "gVisor": gVisor} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.Need(t, "runsc")
			p, context, volume := newPodman(t, engine...), rig.Dir(t), rig.Dir(t)
			run(t, rig.Source("."), "cp", "-r", "--parents", ".dockerignore", "examples/holds", context)
			run(t, context, "install", "-D", rig.Drainit(), "bin/drainit")
			base := rig.Dir(t)
			run(t, base, "sh", "-c", "mkdir -p root/bin && cp /bin/busybox root/bin/sh && ln root/bin/sh root/bin/sleep && tar -cf base.tar -C root .")
			p.run("import", "-q", base+"/base.tar", "base")
			p.run("build", "-q", "--build-arg", "BASE=localhost/base", "-t", "test", "-f", context+"/examples/holds/Dockerfile", context)

			done := 0
			for range 2 {
				r := p.start("--replace", "--network", "none", "-v", volume+":/saved", "-e", "CHECKPOINT=/saved/place", "test")
				r.Out.Await(fmt.Sprintf("step %d started", done+2))
				p.run("stop", "--time", "30", "c")
				r.Exits(0)
				done += r.Out.Count("started")
				rig.Equal(t, "checkpoint", rig.ReadFile(t, volume+"/place"), fmt.Sprintln(done))
			}
		})
	}
}

func TestHoldsFromNodeAndPython(t *testing.T) {
	t.Parallel()
	for runtime, script := range map[string]string{"node": "worker.js", "/usr/bin/python3": "worker.py"} {
		for _, readOnly := range []bool{false, true} {
			r := rig.Start(t, rig.Spec{Setup: rig.Setup{ReadOnly: readOnly}, Args: words{"--holds", rig.Need(t, runtime), rig.Source("examples/holds/" + script)}})
			r.Out.Await("unit 2 started")
			r.Signal(syscall.SIGTERM)
			if code := r.Wait(); code != 0 && code != 143 {
				t.Fatalf("exit code %d", code)
			}
			rig.Equal(t, script+": units finished", r.Out.Count("finished"), r.Out.Count("started"))
		}
	}
}

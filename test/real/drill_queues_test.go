//go:build real

package real

import (
	"regexp"
	"strings"
	"testing"

	"github.com/drainit/drainit/internal/program"
	"github.com/drainit/drainit/test/rig"
)

// documentedDrill returns the arguments of the command under a heading of docs/drill.md.
func documentedDrill(t *testing.T, heading string, replace ...string) words {
	t.Helper()
	page := strings.ReplaceAll(rig.ReadFile(t, rig.Source("docs/drill.md")), "\\\n", "")
	match := regexp.MustCompile(`## ` + heading + `\n\n    drainit drill (.*)`).FindStringSubmatch(page)
	if match == nil {
		t.Fatalf("docs/drill.md has no command under %q", heading)
	}
	line, err := program.ParseLine(strings.NewReplacer(replace...).Replace(match[1]))
	rig.Must(t, err)
	args, err := line.Words(nil)
	rig.Must(t, err)
	return append(words{"drill", "--json"}, args...)
}

// In each queue job 1 says when it is half done, and then raises an error if FAIL is set.
const (
	pythonJob = `import os, time
def work(n, text):
    time.sleep(1)
    if n == 1:
        print("half done", flush=True)
        time.sleep(2)
        if os.environ["FAIL"]:
            raise Exception("dropped")
`
	celeryTasks = `import celery, jobs, os
app = celery.Celery(broker=os.environ["REDIS_URL"])
app.conf.worker_concurrency = 1
work = app.task(jobs.work)
`
	sidekiqJob = `require "sidekiq"
class WorkJob
  include Sidekiq::Worker
  def perform(n)
    sleep 1
    return unless n == 1
    puts "half done"
    sleep 2
    raise "dropped" unless ENV["FAIL"].empty?
  end
end
`
)

func TestDrillFollowsTheStockLogsOfQueues(t *testing.T) {
	t.Parallel()
	const python = "/usr/bin/python3"
	for name, queue := range map[string]struct {
		program string
		enqueue words
		says    string // during the stop
	}{
		"RQ": {"/usr/bin/rq", words{python, "-c", `import jobs, os, redis, rq
for n in range(4): rq.Queue(connection=redis.from_url(os.environ["REDIS_URL"])).enqueue(jobs.work, n, "a (b) c")`}, "Job OK"},
		"Sidekiq": {"/usr/bin/sidekiq", words{"/usr/bin/ruby", "-r./app", "-e", "4.times { |n| WorkJob.perform_async(n) }"}, "INFO: done"},
		"Celery":  {"/usr/bin/celery", words{python, "-c", `import tasks; [tasks.work.delay(n, "") for n in range(4)]`}, "Restoring"},
	} {
		// The stop is put in the middle of a job, because RQ and Celery have races of their own between jobs.
		drill := func(t *testing.T, fail string, code int) (report galleryReport, output string) {
			rig.Need(t, queue.program)
			dir, port := rig.Dir(t), rig.Port()
			startRedis(t, port)
			for file, text := range map[string]string{"jobs.py": pythonJob, "tasks.py": celeryTasks, "app.rb": sidekiqJob} {
				rig.WriteFile(t, dir, file, text, 0o644)
			}
			url := "redis://127.0.0.1:" + port
			env := words{"PATH=/usr/bin:/bin", "REDIS_URL=" + url, "RQ_REDIS_URL=" + url, "FAIL=" + fail}
			run(t, dir, append(append(words{"env"}, env...), queue.enqueue...)...)
			r := rig.Start(t, rig.Spec{Dir: dir, Env: env, Args: documentedDrill(t, name, " -- ", " --after-line 'half done' --window 30s -- ")})
			return galleryVerdict(t, r, code), r.Out.String()
		}
		t.Run(name+" finishes its job", func(t *testing.T) {
			t.Parallel()
			report, output := drill(t, "", 0)
			rig.Equal(t, "a job was in progress", report.Runs[0].InHand > 0, true)
			rig.InOrder(t, output, "stop requested", queue.says)
		})
		t.Run(name+" drops it", func(t *testing.T) {
			t.Parallel()
			report, _ := drill(t, "1", 1)
			rig.Equal(t, "findings", report.codes(), "job_lost")
		})
	}
}

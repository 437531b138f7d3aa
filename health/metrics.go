package health

// metrics writes the body of /metrics, in Prometheus's text format.
func (t *text) metrics(r Report) {
	t.family("phase", "gauge", "1 for the current phase of the lifecycle.")
	for _, phase := range r.Phases {
		t.sample(oneIf(phase == r.Phase), `phase{phase="`, phase, `"}`)
	}
	t.single("ready", "gauge", "1 if /ready answers 200.", oneIf(r.Ready))
	t.single("live", "gauge", "1 if /live answers 200.", oneIf(r.Live))
	t.single("uptime_seconds", "gauge", "Time since drainit started.", int64(r.Uptime.Seconds()))
	t.single("holds", "gauge", "Open holds.", int64(len(r.Holds)))
	t.single("signals_forwarded_total", "counter", "Signals passed on to the service.", r.Forwarded)
	t.single("orphans_reaped_total", "counter", "Adopted processes that were reaped.", r.Reaped)
	if r.Stopping {
		t.single("requests_in_flight", "gauge", "Requests that the service has yet to finish. Shown only during a stop.", int64(r.RequestsInFlight))
	}
	if r.WorkingSet > 0 {
		t.single("memory_working_set_bytes", "gauge", "The container's memory usage, less inactive file pages.", r.WorkingSet)
	}
	if r.MemoryLimit > 0 {
		t.single("memory_limit_bytes", "gauge", "The container's memory limit.", r.MemoryLimit)
	}
	if len(r.Checks) == 0 {
		return
	}
	t.family("check_passing", "gauge", "1 if the check counts as passing.")
	for _, c := range r.Checks {
		t.sample(oneIf(c.Passing), `check_passing{check="`, c.Name, `",kind="`, string(c.Kind), `"}`)
	}
	t.family("check_runs_total", "counter", "Runs of the check, by result.")
	for _, c := range r.Checks {
		t.sample(c.passes, `check_runs_total{check="`, c.Name, `",result="pass"}`)
		t.sample(c.failures, `check_runs_total{check="`, c.Name, `",result="fail"}`)
	}
}

func (t *text) family(name, metricType, help string) {
	t.add("# HELP drainit_", name, " ", help, "\n# TYPE drainit_", name, " ", metricType, "\n")
}

func (t *text) sample(value int64, series ...string) {
	t.add("drainit_").add(series...).add(" ").number(value)
	t.add("\n")
}

func (t *text) single(name, metricType, help string, value int64) {
	t.family(name, metricType, help)
	t.sample(value, name)
}

func oneIf(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

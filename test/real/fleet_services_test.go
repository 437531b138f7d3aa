//go:build real

package real

import (
	"slices"
	"syscall"
)

// service is a container of the fleet, and what its stop is expected to do.
// docs/stacks.md is written from these.
type service struct {
	name string

	dir, command string // dir is below test/fleet
	env          words
	user         string
	stopSignal   syscall.Signal // the STOPSIGNAL of its official image, if that is not TERM
	onKubernetes bool
	usesRedis    bool
	readyLine    string // for a service that listens before it can be stopped
	port         string // a worker has none
	client       client

	drainitDoes string
	outcomes    words // of a busy stop; more than one where it depends on the kernel
	drainitCuts bool
	tiniSaves   bool
	tiniHangs   bool // until the platform's SIGKILL
	leftToDo    string
}

func (s service) isServer() bool { return s.port != "" }

func fleetService(name string) service {
	return fleet[slices.IndexFunc(fleet, func(s service) bool { return s.name == name })]
}

var (
	clean   = words{"clean"}
	drained = words{"drained"}
	cut     = words{"cut"}
)

const (
	waitsThenTERM = "Waits for the request, then sends TERM"
	sendsTERM     = "Sends TERM at once"
	addAHandler   = "Handle TERM, or take a [hold](workers.md) for each job"
)

var fleet = []service{
	{
		name: "Express", dir: "node/express", command: "node server.js", port: "3000", client: overHTTP,
		drainitDoes: waitsThenTERM, outcomes: drained,
	},
	{
		name: "Express behind npm", dir: "node/express", command: "npm start", port: "3000", client: overHTTP,
		drainitDoes: waitsThenTERM + " to Node", outcomes: drained,
	},
	{
		name: "Fastify", dir: "node/fastify", command: "npm start", port: "3000", client: overHTTP, env: words{"FASTIFY_ADDRESS=0.0.0.0"},
		drainitDoes: waitsThenTERM + " to Node", outcomes: clean,
	},
	{
		name: "Nest", dir: "node/nest", command: "npm run start:prod", port: "3000", client: overHTTP,
		drainitDoes: waitsThenTERM + " to Node", outcomes: drained,
	},
	{
		name: "Next.js", dir: "node/next", command: "npm start", port: "3000", client: overHTTP,
		drainitDoes: waitsThenTERM + " to Node", outcomes: words{"clean", "drained"}, // the second before Linux 6.15
	},
	{
		name: "net/http", dir: "go", command: "./bin/nethttp", port: "8080", client: overHTTP,
		drainitDoes: waitsThenTERM, outcomes: drained,
	},
	{
		name: "gin behind a script", dir: "go", command: "./start.sh", port: "8080", client: overHTTP,
		drainitDoes: waitsThenTERM + " to the server", outcomes: drained,
	},
	{
		name: "grpc-go", dir: "go", command: "./bin/grpc-server", port: "50051", client: overGRPC,
		drainitDoes: "Waits for the unary call, then sends TERM", outcomes: drained,
		leftToDo: "For streams, call `GracefulStop` on TERM",
	},
	{
		name: "Flask", dir: "flask", command: "flask run --host 0.0.0.0", port: "5000", client: overHTTP,
		drainitDoes: waitsThenTERM, outcomes: drained,
	},
	{
		name: "Django", dir: "django", command: "python3 manage.py runserver 0.0.0.0:8000", port: "8000", client: overHTTP,
		drainitDoes: waitsThenTERM, outcomes: clean,
	},
	{
		name: "gunicorn", dir: "flask", command: "gunicorn --bind 0.0.0.0:8000 app:app", port: "8000", client: overHTTP,
		drainitDoes: sendsTERM, outcomes: clean, tiniSaves: true,
	},
	{
		name: "gunicorn behind a script", dir: "django", command: "./entrypoint.sh", port: "8000", client: overHTTP,
		drainitDoes: "Sends TERM to gunicorn at once", outcomes: clean,
	},
	{
		name: "uvicorn", dir: "fastapi", command: "uvicorn main:app --host 0.0.0.0", port: "8000", client: overHTTP,
		drainitDoes: sendsTERM, outcomes: clean, tiniSaves: true,
	},
	{
		name: "uWSGI", dir: "flask", command: "uwsgi --master --plugin python3 --http-socket :8000 --module app:app", port: "8000", client: overHTTP,
		drainitDoes: "Waits for the request, then sends INT", outcomes: clean, tiniHangs: true,
	},
	{
		name: "Puma", dir: "ruby", command: "puma", port: "9292", client: overHTTP, env: words{"RACK_ENV=production"},
		drainitDoes: sendsTERM, outcomes: clean, tiniSaves: true,
	},
	{
		name: "Tomcat", dir: "tomcat", command: "catalina.sh run", port: "8080", client: overHTTP,
		env:         words{"CATALINA_BASE=/fleet/tomcat", "PATH=/init:/usr/share/tomcat10/bin:/usr/bin", "JAVA_OPTS=-XX:TieredStopAtLevel=1"},
		readyLine:   "Server startup in",
		drainitDoes: waitsThenTERM, outcomes: drained,
	},
	{
		name: "The JDK's HttpServer", dir: "java", command: "java Server", port: "8000", client: overHTTP,
		drainitDoes: waitsThenTERM, outcomes: drained,
	},
	{
		name: "php-fpm", dir: "php", command: "php-fpm8.2 --fpm-config php-fpm.conf", stopSignal: syscall.SIGQUIT, port: "9000", client: overFastCGI,
		drainitDoes: "Waits for the request, then sends QUIT", outcomes: clean,
	},
	{
		name: "Apache with PHP", dir: "php", command: "apache2 -f /fleet/php/apache2.conf -DFOREGROUND", stopSignal: syscall.SIGWINCH, port: "80", client: overHTTP,
		drainitDoes: "Sends WINCH at once", outcomes: clean, tiniSaves: true,
	},
	{
		name: "nginx", dir: "proxies", command: "nginx -c /fleet/proxies/nginx.conf -g 'daemon off;'", stopSignal: syscall.SIGQUIT, port: "80", client: overHTTP,
		drainitDoes: "Sends QUIT at once", outcomes: clean, tiniSaves: true,
	},
	{
		name: "HAProxy", dir: "proxies", command: "haproxy -W -db -f haproxy.cfg", stopSignal: syscall.SIGUSR1, port: "80", client: overHTTP,
		readyLine:   "Loading success",
		drainitDoes: "Sends USR1 at once", outcomes: clean, tiniSaves: true,
	},
	{
		name: "Celery", dir: "celery", command: "celery -A tasks worker", usesRedis: true,
		client:      enqueuedBy("celery", "-A", "tasks", "call", "tasks.work"),
		drainitDoes: sendsTERM, outcomes: clean, tiniSaves: true,
	},
	{
		name: "RQ", dir: "rq", command: "rq worker", env: words{"RQ_REDIS_URL=redis://backend"}, usesRedis: true,
		client:      enqueuedBy("rq", "enqueue", "jobs.work"),
		drainitDoes: sendsTERM, outcomes: clean, tiniSaves: true,
	},
	{
		name: "Sidekiq", dir: "ruby", command: "sidekiq -r ./job.rb", env: words{"REDIS_URL=redis://backend"}, usesRedis: true,
		client:      enqueuedBy("ruby", "-r", "./job.rb", "-e", "Job.perform_async"),
		drainitDoes: sendsTERM, outcomes: clean, tiniSaves: true,
	},
	{
		name: "A Python loop", dir: "python", command: "python3 worker.py", client: polled,
		drainitDoes: sendsTERM, outcomes: cut, drainitCuts: true, leftToDo: addAHandler,
	},
	{
		name: "A Node loop", dir: "node/worker", command: "node worker.js", client: polled,
		drainitDoes: sendsTERM, outcomes: cut, drainitCuts: true, leftToDo: addAHandler,
	},
	{
		name: "A Java loop", dir: "java", command: "java Worker", client: polled,
		drainitDoes: sendsTERM, outcomes: words{"unknown"}, drainitCuts: true, leftToDo: "Add a shutdown hook, or take a [hold](workers.md) for each job",
	},
}

//go:build real

package real

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/drainit/drainit/test/rig"
)

// documentedDockerfile returns the first Dockerfile below a heading of docs/entrypoint.md.
func documentedDockerfile(t *testing.T, heading string) string {
	t.Helper()
	_, section, _ := strings.Cut(rig.ReadFile(t, rig.Source("docs/entrypoint.md")), "# "+heading+"\n")
	_, block, found := strings.Cut(section, "```dockerfile\n")
	if !found {
		t.Fatalf("no Dockerfile below %s", heading)
	}
	block, _, _ = strings.Cut(block, "```")
	return block
}

// entrypoint is drainit's arguments in a documented ENTRYPOINT, and who starts it.
type entrypoint struct {
	t     *testing.T
	flags words
	uid   int
}

// arbitraryUser is in no passwd file. Like OpenShift's users, it is in group 0.
const arbitraryUser = 54321

// forRootAndAnArbitraryUser runs test with the ENTRYPOINT below heading. dir is
// its WORKDIR, which belongs to root and is open to root's group, as a volume is.
func forRootAndAnArbitraryUser(t *testing.T, heading string, test func(t *testing.T, e entrypoint, dir string)) {
	t.Helper()
	rig.NeedRoot(t)
	for name, uid := range map[string]int{"root": 0, "arbitrary user": arbitraryUser} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := rig.Dir(t)
			rig.Must(t, os.Chmod(dir, 0o775))
			instructions := map[string]string{}
			for line := range strings.Lines(strings.ReplaceAll(documentedDockerfile(t, heading), "\\\n", "")) {
				keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
				instructions[keyword] = value
			}
			var command words
			rig.Must(t, json.Unmarshal([]byte(strings.ReplaceAll(instructions["ENTRYPOINT"], `"`+instructions["WORKDIR"], `"`+dir)), &command))
			rig.Equal(t, "program", command[0], "/usr/local/bin/drainit")
			test(t, entrypoint{t, command[1:], uid}, dir)
		})
	}
}

// start runs the entrypoint as "docker run IMAGE ARG..." would.
func (e entrypoint) start(dir string, env words, args ...string) *rig.Run {
	e.t.Helper()
	return rig.Start(e.t, rig.Spec{Dir: dir, Env: env, Program: rig.Need(e.t, "setpriv"), Args: slices.Concat(
		words{"--reuid", strconv.Itoa(e.uid), "--regid", "0", "--clear-groups", rig.Drainit()}, e.flags, args)})
}

// earlierAsRoot runs a command with no entrypoint, to leave root's files on the volume.
func earlierAsRoot(t *testing.T, dir string, env words, args ...string) *rig.Run {
	t.Helper()
	return rig.Start(t, rig.Spec{Setup: rig.Setup{Umask: 0o77}, Dir: dir, Env: env, Args: args})
}

// shareVolume opens root's files to group 0 for an arbitrary user, who cannot change their owner.
func (e entrypoint) shareVolume(dir string) {
	e.t.Helper()
	if e.uid != 0 {
		run(e.t, dir, "chmod", "-R", "g=u", ".")
	}
}

// runsAs returns the service's user, given the one that --user names.
func (e entrypoint) runsAs(named string) string {
	if e.uid == 0 {
		return named
	}
	return strconv.Itoa(e.uid)
}

func fileOwnerAndMode(t *testing.T, path string) (string, os.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	rig.Must(t, err)
	stat, _ := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Uid), info.Mode().Perm()
}

func TestRedisEntrypoint(t *testing.T) {
	t.Parallel()
	rig.Need(t, "redis-server")
	forRootAndAnArbitraryUser(t, "Redis", func(t *testing.T, e entrypoint, dir string) {
		port, user := rig.Port(), e.runsAs(run(t, "", "id", "-u", "redis"))
		options := words{"--bind", "127.0.0.1", "--port", port, "--save", "3600 1", "--appendonly", "yes"}

		r := earlierAsRoot(t, dir, nil, append(words{"redis-server"}, options...)...)
		r.Out.Await("Ready to accept")
		redis(t, port, "set", "old", "root's")
		r.Stops(0)
		e.shareVolume(dir)

		r = e.start(dir, nil, options...)
		r.Out.Await("Ready to accept")
		rig.Equal(t, "the value that root saved", redis(t, port, "get", "old"), "root's")
		redis(t, port, "set", "key", "kept")
		r.Stops(0)
		owner, mode := fileOwnerAndMode(t, dir+"/dump.rdb")
		rig.Equal(t, "the dump's owner", owner, user)
		rig.Equal(t, "the dump's mode", mode, 0o600)

		r = e.start(dir, nil, append(words{"redis-server"}, options...)...)
		r.Out.Await("Ready to accept")
		rig.Equal(t, "the value after a restart", redis(t, port, "get", "key"), "kept")
		r.Stops(0)

		r = e.start(dir, nil, "id", "-u")
		r.Exits(0)
		rig.Equal(t, "the user of another command", r.Out.String(), user+"\n")
	})
}

// railsProject has one page, which adds a row to a table in storage/. bin/thrust is
// a stand-in for Thruster, which Debian lacks: it only runs its arguments.
var railsProject = map[string]string{
	"bin/thrust": "#!/bin/sh\nexec \"$@\"\n",
	"bin/rails": `#!/usr/bin/ruby
APP_PATH = File.expand_path("../config/application", __dir__)
require "rails"
require "rails/commands"
`,
	"config.ru":             "require_relative 'config/environment'\nrun Rails.application\n",
	"Rakefile":              "require_relative 'config/application'\nRails.application.load_tasks\n",
	"config/environment.rb": "require_relative 'application'\nRails.application.initialize!\n",
	"config/database.yml":   "production: {adapter: sqlite3, database: storage/app.sqlite3}\n",
	"config/application.rb": `require "rails"
require "active_record/railtie"
require "action_controller/railtie"
class App < Rails::Application
  config.eager_load = false
  config.secret_key_base = "test"
  config.logger = Logger.new($stderr)
  config.active_record.dump_schema_after_migration = false
end
`,
	"config/routes.rb": `class Visit < ActiveRecord::Base; end
Rails.application.routes.draw do
  root to: ->(_) { Visit.create!; [200, {}, ["#{Visit.count} #{Visit.column_names.last} #{Process.uid}"]] }
end
`,
	"db/migrate/1_create_visits.rb": "class CreateVisits < ActiveRecord::Migration[6.1]\n  def change = create_table(:visits)\nend\n",
}

func TestRailsEntrypoint(t *testing.T) {
	t.Parallel()
	rig.Need(t, "rails")
	rig.Need(t, "puma")
	forRootAndAnArbitraryUser(t, "Rails", func(t *testing.T, e entrypoint, dir string) {
		e.flags[slices.Index(e.flags, "rails")] = "1234"
		for name, text := range railsProject {
			rig.WriteFile(t, dir, name, text, 0o755)
		}
		port, user := rig.Port(), e.runsAs("1234")
		env := words{"RAILS_ENV=production", "PORT=" + port}
		earlierAsRoot(t, dir, env, "sh", "-c", "mkdir storage && bin/rails db:migrate").Exits(0)
		e.shareVolume(dir)
		run(t, dir, "sh", "-c", "mkdir -p tmp && chmod -R a+rwX tmp") // which the image gives to its user

		// Each start has a new migration to run.
		for i, command := range []words{{"bin/rails", "server"}, {"./bin/thrust", "./bin/rails", "server"}, nil} {
			column := "column" + strconv.Itoa(i)
			rig.WriteFile(t, dir, fmt.Sprintf("db/migrate/%d_add_%s.rb", i+2, column), fmt.Sprintf(
				"class AddColumn%d < ActiveRecord::Migration[6.1]\n  def change = add_column(:visits, :%s, :text)\nend\n", i, column), 0o644)
			r := e.start(dir, env, command...)
			r.Out.Await("Listening on")
			rig.Equal(t, "reply", rig.Get(port, "/"), rig.Reply{Status: 200, Body: fmt.Sprintf("%d %s %s", i+1, column, user)})
			r.Signal(syscall.SIGTERM)
			r.Wait()
			r.Out.Has("Gracefully stopping")
		}

		r := e.start(dir, env, "bin/rails", "console")
		r.Tell("puts Visit.count * 111; exit")
		r.Exits(0)
		r.Out.Has("333")
		rig.Equal(t, "how the skipped migration is logged", r.Event("other_command").Severity, "WARNING")
	})
}

// djangoProject has one page, which needs the migration, the secret and a directory to write to.
var djangoProject = map[string]string{
	"manage.py": `import os
from django.core.management import execute_from_command_line
os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
execute_from_command_line()
`,
	"config/wsgi.py": `import os
from django.core.wsgi import get_wsgi_application
os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
application = get_wsgi_application()
`,
	"config/settings.py": `import dj_database_url
SECRET_KEY = "test"
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "config.urls"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
DATABASES = {"default": dj_database_url.config()}
`,
	"config/urls.py": `from pathlib import Path
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.urls import path

def sign_up(request):
    User.objects.create(username="first")
    Path("media/upload").write_text("saved")
    return HttpResponse(f"{User.objects.count()} user")

urlpatterns = [path("", sign_up)]
`,
}

// preparePostgres makes a database "app" that asks for the password, and
// returns the function that starts it on host's default port.
func preparePostgres(t *testing.T, host, password string) (start func()) {
	t.Helper()
	bins, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(bins) == 0 {
		rig.Skip(t, "postgresql")
	}
	dir := rig.Dir(t)
	asPostgres := func(program string, args ...string) *rig.Run {
		return rig.Start(t, rig.Spec{Dir: dir, Args: append(words{"--user", "postgres", bins[0] + "/" + program, "-D", "data"}, args...)})
	}
	asPostgres("initdb", "--no-sync", "-U", "app", "-A", "scram-sha-256", "--pwfile", rig.WriteFile(t, dir, "password", password, 0o644)).Exits(0)
	rig.Start(t, rig.Spec{Dir: dir, Args: words{"--user", "postgres", "sh", "-c",
		"echo create database app | " + bins[0] + "/postgres --single -F -D data postgres"}}).Exits(0)
	return func() { asPostgres("postgres", "-F", "-h", host, "-k", dir) }
}

func TestDjangoEntrypoint(t *testing.T) {
	t.Parallel()
	rig.Need(t, "gunicorn")
	rig.Need(t, "django-admin")
	forRootAndAnArbitraryUser(t, "Django", func(t *testing.T, e entrypoint, dir string) {
		const password = "hunter$2"
		for name, text := range djangoProject {
			rig.WriteFile(t, dir, name, text, 0o644)
		}
		bin, port, host, secretMode := rig.Dir(t), rig.Port(), "127.0.54.1", os.FileMode(0o600)
		if e.uid != 0 {
			host, secretMode = "127.0.54.2", 0o640
		}
		rig.Must(t, os.Symlink("/usr/bin/python3", bin+"/python"))
		env := words{"PATH=" + bin + ":/usr/bin:/bin", "PUID=1234", "PGID=5678", "PORT=" + port, "DB_HOST=" + host}
		startPostgres := preparePostgres(t, host, password)

		r := e.start(dir, env)
		r.Exits(125)
		r.Err.Has("DB_PASSWORD is not set")

		env = append(env, "DB_PASSWORD_FILE="+rig.WriteFile(t, bin, "secret", password+"\n", secretMode))
		r = e.start(dir, env, "python", "manage.py", "version") // with no database to wait for
		r.Exits(0)
		r.Out.Lacks("Applying")

		earlierAsRoot(t, dir, nil, "sh", "-c", "mkdir -p media && echo old > media/upload").Exits(0)
		e.shareVolume(dir)
		r = e.start(dir, env, "gunicorn", "--workers", "2", "config.wsgi")
		r.Event("waiting_for")
		startPostgres()
		r.Out.Await("Applying auth.0001_initial")
		r.Err.Await("Listening at")
		rig.Equal(t, "reply", rig.Get(port, "/"), rig.Reply{Status: 200, Body: "1 user"})
		rig.Equal(t, "the upload", rig.ReadFile(t, dir+"/media/upload"), "saved")
		if e.uid == 0 {
			owner, _ := fileOwnerAndMode(t, dir+"/media/upload")
			rig.Equal(t, "the upload's owner", owner, "1234")
		}
		r.Stops(0)
		r.Err.Lacks(password)
	})
}

func TestFirstEntrypointNeedsNoShell(t *testing.T) {
	t.Parallel()
	p, database, health := newPodman(t), rig.Port(), rig.Port()
	// BusyBox's cp stands for the migration: it saves its environment on a volume.
	p.build("FROM scratch\nCOPY puppet /\n" + strings.NewReplacer(
		"redis}:6379", "localhost}:"+database, `"/app/migrate"`, `"/cp /proc/self/environ /volume/migrated"`, `"app"`, `"1000"`,
		`"/app/server", "--listen"`, `"/puppet", "serve"`, "COPY bin/drainit", "COPY drainit",
	).Replace(documentedDockerfile(t, "Replacing the shell entrypoint")))
	secret, volume := rig.WriteFile(t, p.dir, "secret", "pa$$word\n", 0o600), rig.Dir(t)
	port := rig.Port()
	r := p.start("--read-only", "--read-only-tmpfs=false", "--network", "host", "-v", secret+":/secret:ro", "-v", "/bin/busybox:/cp:ro", "-v", volume+":/volume",
		"-e", "DB_PASSWORD_FILE=/secret", "-e", "DRAINIT_HEALTH_ADDR="+health, "-e", "PORT="+port, "test")

	rig.InOrder(t, r.Event("waiting_for").Message, database)
	rig.Equal(t, "/ready", rig.Get(health, "/ready").Status, 503)
	startRedis(t, database)
	whoami := rig.AwaitStatus(t, port, "/whoami", 200)
	rig.InOrder(t, whoami, "1000 1000 ", "DB_PASSWORD=pa$$word")
	rig.Equal(t, "the file's name is passed on", strings.Contains(whoami, "DB_PASSWORD_FILE"), false)
	rig.InOrder(t, rig.ReadFile(t, volume+"/migrated"), "DB_PASSWORD=pa$$word")
	owner, _ := fileOwnerAndMode(t, volume+"/migrated")
	rig.Equal(t, "who migrated", owner, "1000")
	p.run("stop", "c")
	r.Exits(143)
	r.Err.Lacks("pa$$word")
}

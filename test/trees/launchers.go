package trees

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// Installed returns the path of a file that .ci/install/wrappers.sh installs.
func Installed(path string) string {
	return filepath.Join(cmp.Or(os.Getenv("DRAINIT_TOOLS"), "/opt/drainit-tools"), path)
}

// Launcher is a real program that runs ./worker.sh.
type Launcher struct {
	Name, Program string
	Args          string // shell words
	Prepare       string // commands that come before it
	Files         map[string]string
	// Terminal means that the worker's output goes to a terminal that nobody reads.
	Terminal bool
}

// Around returns a case in which the launcher is the service, and worker is the body of worker.sh.
func (l Launcher) Around(worker string) Case {
	c := Case{Name: l.Name, Script: l.Prepare + "\nexec " + l.Program + " " + l.Args, Silent: l.Terminal, Files: files{"worker.sh": "#!SH\n" + worker}}
	maps.Copy(c.Files, l.Files)
	return c
}

// Unpack writes the files of a case into dir, for a caller that starts it by itself.
func (c Case) Unpack(dir string) error {
	s := stop{Case: c.rewrite(strings.NewReplacer("{dir}", dir).Replace), dir: dir}
	return s.writeFiles()
}

var (
	condaPrefix = Installed("conda")
	packageJSON = files{"package.json": `{"name": "worker", "license": "MIT", "scripts": {"start": "./worker.sh"}}`}
)

// The launchers that tests name.
var (
	Conda  = Launcher{Name: "conda", Program: Installed("conda/bin/conda"), Args: "run --no-capture-output -p " + condaPrefix + " ./worker.sh"}
	PNPM12 = Launcher{Name: "pnpm 12", Program: Installed("newer-launchers/node_modules/@pnpm/exe.linux-x64/pnpm"), Args: "start", Files: packageJSON}
	// The Yarn 1 of the node images starts the project's own Yarn, which needs a lock file.
	Yarn4 = Launcher{Name: "Yarn 4", Program: Installed("launchers/node_modules/.bin/yarn"), Args: "start", Files: packageJSON,
		Prepare: "cp " + Installed("newer-launchers/node_modules/@yarnpkg/cli-dist/bin/yarn.js") + " yarn-4.19.0.cjs\n" +
			"printf '%s\\n' 'yarnPath: yarn-4.19.0.cjs' 'enableTelemetry: false' > .yarnrc.yml\nnode yarn-4.19.0.cjs install"}
	UV    = Launcher{Name: "uv run", Program: Installed("uv/bin/uv"), Args: "run --no-project --offline ./worker.sh"}
	GoRun = Launcher{Name: "go run", Program: "go", Args: "run main.go", Prepare: "export GOCACHE=" + goCache(), Files: files{
		"main.go": `package main; import "syscall"; func main() { panic(syscall.Exec("worker.sh", []string{"worker.sh"}, syscall.Environ())) }`}}
	Make = Launcher{Name: "make", Program: "make", Args: "-s", Files: files{
		"Makefile": "all: work\n\techo rest >> journal\nwork:\n\t./worker.sh\n\techo rest >> journal\n"}}
	// It runs worker.ts, which the case must bring, and not worker.sh.
	TSX = Launcher{Name: "tsx", Program: Installed("newer-launchers/node_modules/.bin/tsx"), Args: "worker.ts"}
	// Each run needs a port of its own.
	Torchrun = Launcher{Name: "torchrun", Program: Installed("torchrun/bin/torchrun"), Args: "--master_port $PORT --no_python ./worker.sh"}
	Screen   = Launcher{Name: "screen", Program: "screen", Args: "-D -m -S worker ./worker.sh", Prepare: "export SCREENDIR={dir}/screens", Terminal: true}
	// The server is a daemon. The client that stays waits for a message that never comes.
	Tmux = Launcher{Name: "tmux", Program: "tmux", Args: `-S socket new-session -d 'exec ./worker.sh' \; wait-for never`, Terminal: true}
)

// CommandLaunchers take their command as arguments, and exit with its code.
var CommandLaunchers = []Launcher{
	{Name: "su", Program: "su", Args: "-m root -c 'exec ./worker.sh'"},
	{Name: "runuser", Program: "runuser", Args: "-m -u nobody -- ./worker.sh"},
	{Name: "sudo", Program: "sudo", Args: `-E -u nobody env "PATH=$PATH" ./worker.sh`},
	{Name: "script", Program: "script", Args: "-qec ./worker.sh /dev/null"},
	{Name: "timeout", Program: "timeout", Args: "99 ./worker.sh"},
	{Name: "flock", Program: "flock", Args: "lock ./worker.sh"},
	{Name: "tini", Program: "tini", Args: "-s -- ./worker.sh"},
	{Name: "dumb-init", Program: "dumb-init", Args: "./worker.sh --max-retries=3"},
	{Name: "micromamba", Program: Installed("conda/bin/micromamba"), Args: "run -p " + condaPrefix + " ./worker.sh"},
	UV,
}

// PackageManagers run the start script of a package.json, and exit with its code.
var PackageManagers = []Launcher{
	{Name: "npm", Program: "npm", Args: "start", Files: packageJSON},
	{Name: "Yarn 1", Program: Installed("launchers/node_modules/.bin/yarn"), Args: "start", Files: packageJSON},
	{Name: "pnpm 10", Program: Installed("launchers/node_modules/.bin/pnpm"), Args: "start", Files: packageJSON},
	PNPM12, Yarn4,
}

// Maven ends its stderr with a colour code, which would run into drainit's last line.
var Maven = Launcher{Name: "mvn", Program: "mvn",
	Args:  "-o -q -Dmaven.repo.local=/usr/share/maven-repo org.codehaus.mojo:exec-maven-plugin:3.1.0:exec -Dexec.executable=./worker.sh 2>&1",
	Files: files{"pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>t</groupId><artifactId>t</artifactId><version>1</version></project>"}}

// goCache returns the user's build cache, so that go run need not compile the runtime again.
func goCache() string {
	dir, _ := os.UserCacheDir()
	return cmp.Or(os.Getenv("GOCACHE"), filepath.Join(dir, "go-build"))
}

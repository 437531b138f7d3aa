package main

import (
	"os"
	"strings"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
	"github.com/drainit/drainit/internal/program"
)

func (s *settings) startOptions() []option {
	return []option{
		{name: "env-file", value: "PATH", repeats: true, set: onto(&s.EnvSources, readEnvFile),
			help: "Set variables from a file. Values are literal."},
		{name: "env", value: "KEY=VALUE", repeats: true, set: onto(&s.EnvSources, readEnv),
			help: "Set a variable. `${VAR}` and `${VAR:-default}` expand in the value."},
		{name: "secret", value: "NAME", repeats: true, set: each(onto(&s.Secrets, readName)),
			help: "Set NAME from the file that `NAME_FILE` names, and unset `NAME_FILE`."},
		{name: "expand", set: into(&s.Expand, readSwitch),
			help: "Expand `$VAR`, `${VAR}` and `${VAR:-default}` in the service's arguments."},
		{name: "wait-for", value: "TARGET", repeats: true, set: onto(&s.WaitFor, readTarget),
			help: "Wait for a dependency. All are tried at once."},
		{name: "wait-timeout", value: "DUR", fallback: "60s", set: into(&s.WaitTimeout, readLimit),
			help: "Limit for that wait, or `none`."},
		{name: "pre-start", value: "CMD|DIR", repeats: true, set: onto(&s.PreStart, readPreStart),
			help: "Run a command, or a directory's executables by name, before the user drop. Lines `KEY=value` appended to `$DRAINIT_EXPORT` set variables."},
		{name: "user", short: "u", value: "USER[:GROUP]", set: into(&s.User, readUser),
			help: "Become this user after the pre-start hooks, drainit included."},
		{name: "chdir", value: "DIR", set: into(&s.Dir, readWord),
			help: "The service's working directory."},
		{name: "umask", value: "MODE", set: into(&s.Umask, readUmask),
			help: "The service's umask, in octal."},
	}
}

func readEnvFile(text string) (environ.Source, error) {
	path, err := readWord(text)
	return environ.Source{File: path}, err
}

func readEnv(text string) (source environ.Source, err error) {
	name, value, found := strings.Cut(strings.TrimSuffix(text, "\r"), "=")
	if !found {
		return source, hint.New("it has no =", "write --env KEY=VALUE")
	}
	source.Name, err = readName(name)
	source.Value = value
	return source, err
}

func readName(text string) (string, error) {
	if text = strings.TrimSpace(text); !environ.IsName(text) {
		return "", hint.New("it does not name a variable", "use letters, digits and _, as in DB_PASSWORD")
	}
	return text, nil
}

func readPreStart(text string) (_ string, err error) {
	text = strings.TrimSpace(text)
	if info, statErr := os.Stat(text); statErr != nil || !info.IsDir() {
		_, err = program.Split(text)
	}
	return text, err
}

func readUser(text string) (string, error) {
	text = strings.TrimSpace(text)
	if name, groupName, _ := strings.Cut(text, ":"); name == "" || strings.Contains(groupName, ":") {
		return "", hint.New("it does not have the form USER or USER:GROUP", "write names or numbers, as in app or 1000:1000")
	}
	return text, nil
}

package environ

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/drainit/drainit/internal/hint"
)

// maxFile is the limit for env files, secrets and a hook's exports.
const maxFile = 1 << 20

// Source is one --env-file, or else one --env.
type Source struct {
	File string
	Variable
}

// Apply returns the block after the sources, in order, and then the secrets.
// It also returns the variables that the sources set.
func (e Env) Apply(sources []Source, secrets []string) (_ Env, set []Variable, err error) {
	for _, source := range sources {
		variables, err := e.load(source)
		if err != nil {
			return nil, nil, err
		}
		e, set = e.WithAll(variables), append(set, variables...)
	}
	for _, name := range secrets {
		if e, err = e.withSecret(name); err != nil {
			return nil, nil, fmt.Errorf("cannot read the secret %s: %w", name, err)
		}
	}
	return e, set, nil
}

func (e Env) load(source Source) ([]Variable, error) {
	if source.File != "" {
		variables, err := ReadFile(source.File)
		if err != nil {
			return nil, fmt.Errorf("cannot read the env file %s: %w", source.File, err)
		}
		return variables, nil
	}
	value, err := e.Expand(source.Value)
	if err != nil {
		return nil, fmt.Errorf("cannot expand --env %s: %w", source.Name, err)
	}
	return []Variable{{Name: source.Name, Value: value}}, nil
}

// ReadFile returns the variables of an env file.
func ReadFile(path string) ([]Variable, error) {
	text, err := readLimited(path)
	if err != nil {
		return nil, err
	}
	return Parse(text)
}

func (e Env) withSecret(name string) (Env, error) {
	fileName := name + "_FILE"
	path := strings.TrimSpace(e.Get(fileName))
	switch {
	case path == "":
		return e, nil
	case e.Get(name) != "":
		return nil, hint.New("both "+name+" and "+fileName+" are set", "unset one of them")
	}
	text, err := readLimited(path)
	if isUTF16(text) {
		err = errUTF16
	}
	secret := Variable{Name: name, Value: strings.TrimRight(strings.TrimPrefix(text, byteOrderMark), "\r\n")}
	if err == nil {
		err = secret.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s names %s: %w", fileName, path, err)
	}
	return e.Without(fileName).With(name, secret.Value), nil
}

func readLimited(path string) (string, error) {
	file, err := os.Open(path)
	var data []byte
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(file, maxFile+1))
		_ = file.Close()
	}
	if failed, is := errors.AsType[*fs.PathError](err); is {
		return "", hint.With(failed.Err, "check the path, and that the file is mounted and readable")
	}
	if len(data) > maxFile {
		return "", hint.New("it is over the limit of 1 MiB", "check the path, or have the service read the file itself")
	}
	return string(data), err
}

package program

import (
	"fmt"
	"strings"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
)

// Line is a CMD value: checked when the flags are read, and expanded when it is
// run. It is split first, so no value can add a word or be read as code. A nil
// Line is no command.
type Line []word

var errNoWords = hint.New("no word of the command is left once its variables are expanded", "set the variable, or name the program before it")

// ParseLine splits a command into words, with the quoting of a shell and none of
// its operators. An unquoted ${...} is kept for Words to expand.
func ParseLine(text string) (Line, error) {
	words, err := lexCommand(text)
	for _, w := range words {
		if err := w.check(); err != nil {
			return nil, err
		}
	}
	return words, err
}

// Literal returns the line that has exactly these words.
func Literal(words ...string) (line Line) {
	for _, text := range words {
		line = append(line, word{{text: text}})
	}
	return line
}

// Name returns the first word as typed. It holds no variable's value, so it can be logged.
func (l Line) Name() string { return l[0].String() }

// Words expands the variables. It returns at least one word.
func (l Line) Words(env environ.Env) ([]string, error) {
	var args arguments
	for _, w := range l {
		var err error
		if name, is := w.listName(); is {
			err = args.addList(name, env)
		} else {
			err = args.add(w.expand(env))
		}
		if err != nil {
			return nil, err
		}
	}
	return args.result()
}

// ExpandArguments expands the service's command under --expand. Its words have
// no quotes, and $VAR expands in them too. It returns at least one word.
func ExpandArguments(command []string, env environ.Env) ([]string, error) {
	var args arguments
	for i, text := range command {
		var err error
		if name, is := environ.ListName(text); is {
			err = args.addList(name, env)
		} else {
			err = args.add(env.ExpandArgument(text))
		}
		if err != nil {
			return nil, fmt.Errorf("cannot expand argument %d of the command: %w", i, err)
		}
	}
	return args.result()
}

// listName returns NAME if the word is exactly ${NAME[@]}.
func (w word) listName() (string, bool) {
	name, is := environ.ListName(w[0].text)
	return name, is && len(w) == 1 && w[0].reference
}

func (w word) check() error {
	if _, is := w.listName(); is {
		return nil
	}
	for _, p := range w {
		if !p.reference {
			continue
		}
		// A shell would remove the quotes, or run the command. Keeping them would surprise.
		head, fallback, _ := strings.Cut(p.text, ":-")
		if !strings.Contains(head, ":?") && (strings.ContainsAny(fallback, "\"'`\\") || strings.Contains(fallback, "$(")) {
			return hint.New("the default in a ${...} has a quote, a backslash or a substitution",
				"leave out the quotes, since a default stays one argument without them; for more, write sh -c '...'")
		}
		if err := environ.CheckReferences(p.text); err != nil {
			return err
		}
	}
	return nil
}

func (w word) expand(env environ.Env) (_ string, err error) {
	var out strings.Builder
	for _, p := range w {
		if p.reference {
			p.text, err = env.Expand(p.text)
			if err != nil {
				return "", err
			}
		}
		out.WriteString(p.text)
		if out.Len() > environ.MaxExpansion {
			return "", environ.ErrTooMuch
		}
	}
	return out.String(), nil
}

// arguments collects expanded words, up to a limit.
type arguments struct {
	words []string
	size  int
}

// add takes the result of an expansion.
func (a *arguments) add(text string, err error) error {
	if err != nil {
		return err
	}
	a.size += len(text) + 1
	if a.size > environ.MaxExpansion {
		return environ.ErrTooMuch
	}
	a.words = append(a.words, text)
	return nil
}

func (a *arguments) addList(name string, env environ.Env) error {
	words, err := lex(env.Get(name), asValue)
	if err != nil {
		return fmt.Errorf("cannot split the value of %s into words: %w", name, err)
	}
	for _, w := range words {
		if err := a.add(w.String(), nil); err != nil {
			return err
		}
	}
	return nil
}

func (a *arguments) result() ([]string, error) {
	if len(a.words) == 0 {
		return nil, errNoWords
	}
	return a.words, nil
}

package environ

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// sourcesOf reads NAME=value as --env, <PATH as --env-file and ?PATH as --env-defaults.
func sourcesOf(text string) (sources []Source) {
	for field := range strings.FieldsSeq(text) {
		source := Source{File: field[1:], Defaults: field[0] == '?'}
		if name, value, assigns := strings.Cut(field, "="); assigns {
			source = Source{Variable: Variable{Name: name, Value: value}}
		}
		sources = append(sources, source)
	}
	return sources
}

func openPlainly(path string, _ func() Env) (*os.File, error) { return os.Open(path) }

func TestApply(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"pw": "s${x}\n", "other": "two", "empty": "",
		"a.env": "A=first\nA=file\nB=${A}\n", "url.env": "URL=${P}\n", "bare.env": "URL=$P\n",
		"dev.env": "P=dev\nURL=${P}\n", "path.env": "P_FILE=pw\n", "needs.env": "A=${UNSET}\n", "bad.env": "A='\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// P is a secret throughout. want is the sorted result, or a part of the error.
	for _, c := range []struct{ inherited, sources, want string }{
		{"A=env", "<a.env", "A=file B=file"},
		{"A=env", "?a.env", "A=env B=env"},
		{"A=", "?a.env", "A= B="},
		{"", "?a.env", "A=file B=file"},
		{"", "A=flag ?a.env", "A=flag B=flag"},
		{"", "?a.env A=flag", "A=flag B=file"},
		{"A=env", "?needs.env ?missing ?pw/below", "A=env"},
		{"A=env", "?bad.env", "bad.env: line 1: its opening quote"},
		{"", "?.", "is a directory"},
		{"", "<missing", "no such file"},
		{"N=a", "<${N}.env", "A=file B=file N=a"},
		{"", "?${N}.env", "N is not set"},

		{"P_FILE=pw", "URL=u:${P:-}@h", "P=s${x} URL=u:s${x}@h"},
		{"P_FILE=pw P=", "<url.env", "P=s${x} URL=s${x}"},
		{"P_FILE=pw", "<bare.env", "$P is ambiguous"},
		{"P=plain", "URL=${P}", "P=plain URL=plain"},
		{"", "URL=${P}", "P is not set"},
		{"P_FILE=missing", "URL=${P:-}", "P_FILE names missing"},
		{"P_FILE=pw", "P=${P:-postgres}", "P=s${x}"},
		{"P_FILE=pw", "P=${P}! URL=${P}", "P=s${x}! URL=s${x}!"},
		{"P_FILE=empty", "P=${P:-postgres}", "P=postgres"},
		{"", "P=${P:-postgres}", "P=postgres"},
		{"P_FILE=pw", "P=plain", "both P and P_FILE"},
		{"P_FILE=pw P=plain", "P=${P:-postgres}", "both P and P_FILE"},
		{"P_FILE=pw P=plain", "P=", "P=s${x}"},
		{"P_FILE=missing", "P_FILE=other URL=${P}", "P=two URL=two"},
		{"P_FILE=other", "P_FILE=${P_FILE:-pw}", "P=two"},
		{"", "URL=${P:-} P_FILE=pw", "${P} is used before P_FILE"},
		{"P_FILE=other", "URL=${P} P_FILE=pw", "${P} is used before P_FILE"},
		{"P_FILE=pw", "?dev.env", "P=s${x} URL=s${x}"},
		{"P=plain", "?path.env", "P=plain"},
		{"", "?path.env", "P=s${x}"},
	} {
		env, _, err := Env(strings.Fields(c.inherited)).Apply(sourcesOf(c.sources), []string{"P", "P"}, openPlainly)
		got := strings.Join(slices.Sorted(slices.Values(env)), " ")
		if err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q, then %q: got %q, %v; want %q", c.inherited, c.sources, got, err, c.want)
		}
	}
}

func TestASecretInAPipeIsReadOnce(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	_, _ = writer.WriteString("once")
	_ = writer.Close()
	env, _, err := Env{fmt.Sprintf("P_FILE=/dev/fd/%d", reader.Fd())}.Apply(sourcesOf("A=${P} B=${P}"), []string{"P"}, openPlainly)
	if want := (Env{"A=once", "B=once", "P=once"}); !slices.Equal(env, want) {
		t.Fatalf("got %q, %v", env, err)
	}
}

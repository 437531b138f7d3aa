package environ

import (
	"strings"
	"testing"
)

var sample = Env{"A=one two", "EMPTY=", "A=shadowed", "LOOP=${A}"}

func TestExpand(t *testing.T) {
	const fails = "fails"
	for text, want := range map[string][2]string{
		"${A}":                {"one two", "one two"},
		"$A.$1$":              {"$A.$1$", "one two.$1$"},
		"a$$b":                {"a$$b", "a$b"},
		"$${A}":               {"${A}", "${A}"},
		"${EMPTY}":            {"", ""},
		"${EMPTY:-d}${NO:-}":  {"d", "d"},
		"${NO:-${NO2:-{x}}}!": {"{x}!", "{x}!"},
		"${LOOP}":             {"${A}", "${A}"},
		"$NO":                 {"$NO", fails},
		"${NO}":               {fails, fails},
		"${A":                 {fails, fails},
		"${A:?x}":             {"one two", "one two"},
		"${EMPTY:?x}":         {fails, fails},
		"${A:-${NO:?}}":       {"one two", "one two"},
		"${A[@]}":             {fails, fails},
		"${A-x}":              {fails, fails},
		"${A:+x}":             {fails, fails},
		"${A:}":               {fails, fails},
		`\${A}\n`:             {`\one two\n`, `\one two\n`},
		"${}":                 {fails, fails},
	} {
		for i, expand := range []func(string) (string, error){sample.Expand, sample.ExpandArgument} {
			got, err := expand(text)
			if err != nil {
				got = fails
			}
			if got != want[i] {
				t.Errorf("form %d of %q: got %q, want %q", i, text, got, want[i])
			}
		}
	}
}

func FuzzExpand(f *testing.F) {
	f.Add("${A:-${B}}$$A$")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := sample.Expand(text); err == nil && !strings.Contains(text, ":") && CheckReferences(text) != nil {
			t.Fatalf("%q expands, but fails the check", text)
		}
		if got, err := sample.ExpandArgument(strings.ReplaceAll(text, "$", "$$")); got != text && len(text) < maxEntry {
			t.Fatalf("%q, escaped, expands to %q, %v", text, got, err)
		}
	})
}

func TestExpandSaysWhyItFails(t *testing.T) {
	env := append(Env{"BIG=" + strings.Repeat("x", 70_000)}, sample...)
	for text, want := range map[string]string{
		"${NO:?give it ${A}}": "the variable NO is not set: give it ${A}",
		"${EMPTY:?}":          "the variable EMPTY is empty",
		"x${A[@]}":            "${A[@]} gives several words",
		"${BIG}${BIG}":        "it expands to over the kernel's limit",
		strings.Repeat("${NO:-", 100_000) + strings.Repeat("}", 100_000): "its defaults are nested over the limit",
	} {
		if _, err := env.Expand(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.40q fails with %v, want %q", text, err, want)
		}
	}
}

func TestCheckReferencesNeedsNoValues(t *testing.T) {
	for text, valid := range map[string]bool{
		"${NO}:${NO:-${NO:?m}}": true, "$${": true, "${A": false, "${A:-${B C}}": false, "${A%x}": false,
	} {
		if err := CheckReferences(text); (err == nil) != valid {
			t.Errorf("%q: %v", text, err)
		}
	}
}

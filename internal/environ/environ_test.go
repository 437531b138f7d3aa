package environ

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/drainit/drainit/internal/hint"
)

var accepted = map[string]string{
	`A=pa$SWORD1`:                      `pa$SWORD1`,
	`A=a#b # c`:                        `a#b # c`,
	`A={"k":"v\n"}`:                    `{"k":"v\n"}`,
	`A=C:\dir\`:                        `C:\dir\`,
	`A=it's`:                           `it's`,
	`A=b=c==`:                          `b=c==`,
	`A=`:                               ``,
	`A=""`:                             ``,
	"\t export\tA  =  x y \t":          `x y`,
	`A=" $x \" "`:                      ` $x \" `,
	`A="{"k":"v"}"`:                    `{"k":"v"}`,
	`A = '"quoted" text' `:             `"quoted" text`,
	"# c\n\n  # d\nA=1\n \n":           `1`,
	"A=\"-----\n\n# no\nAB==\n-----\"": "-----\n\n# no\nAB==\n-----",
	"A='\n{\"a\": 1}\n'":               "\n{\"a\": 1}\n",
	"A=\"x \nQQ=\"":                    "x \nQQ=",
	"A=été":                            "été",
}

func TestParseKeepsValuesLiteral(t *testing.T) {
	for text, value := range accepted {
		for _, saved := range []string{text, text + "\n", byteOrderMark + strings.ReplaceAll(text+"\n", "\n", "\r\n")} {
			if got, err := Parse(saved); err != nil || len(got) != 1 || got[0].Name != "A" || got[0].Value != value {
				t.Errorf("Parse(%q) = %+v, %v; want %q", saved, got, err, value)
			}
		}
	}
}

var refused = map[string]string{
	"A=1\nsecret":                          "line 2: it has no =",
	"my secret=1":                          "line 1: what comes before",
	"=secret":                              "line 1: what comes before",
	"A: secret":                            "line 1: it has no =",
	"\nA=\"secret":                         "line 2: its opening quote is never closed",
	"A=\"secret\nB=\"two\"":                "line 1: its opening quote is never closed",
	"A=\"secret\nB=\"\"":                   "line 1: its opening quote is never closed",
	"A='secret' # note":                    "line 1: text follows the closing quote",
	"A=secret\x00":                         "line 1: the value of A contains a NUL",
	"A=secret\xe9":                         "line 1: its value is not UTF-8",
	"A=\"\nsecret\r\"":                     "line 2: it has a carriage return",
	"A=secret\rB=2\r":                      "line 1: it has a carriage return",
	"\xff\xfeA\x00=\x00":                   "line 1: it is UTF-16",
	"\x00A\x00=":                           "line 1: it is UTF-16",
	"A=" + strings.Repeat("secret", 30000): "line 1: the value of A is over",
}

func TestParseRefusesWithTheLineAndNeverTheValue(t *testing.T) {
	for text, want := range refused {
		_, err := Parse(text)
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "secret") || hint.Of(err) == "" {
			t.Errorf("Parse(%.40q) fails with %v; want %q and a hint", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seeds := range []map[string]string{accepted, refused} {
		for text := range seeds {
			f.Add(text[:min(len(text), 200)])
		}
	}
	numbered := regexp.MustCompile(`^line \d+: `)
	f.Fuzz(func(t *testing.T, text string) {
		variables, err := Parse(text)
		if err != nil {
			if !numbered.MatchString(err.Error()) {
				t.Fatalf("no line number in %v", err)
			}
			return
		}
		for _, v := range variables {
			if !IsName(v.Name) || !strings.Contains(strings.ReplaceAll(text, "\r", ""), v.Value) {
				t.Fatalf("%+v is not a name and a literal value", v)
			}
		}
		if windows, err := Parse(strings.ReplaceAll(text, "\n", "\r\n")); !strings.Contains(text, "\x00") && !slices.Equal(windows, variables) {
			t.Fatalf("with CRLF: %+v, %v; with LF: %+v", windows, err, variables)
		}
	})
}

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
		"${A:?x}":             {fails, fails},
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
		_, _ = sample.Expand(text)
		if got, err := sample.ExpandArgument(strings.ReplaceAll(text, "$", "$$")); got != text {
			t.Fatalf("%q, escaped, expands to %q, %v", text, got, err)
		}
	})
}

func TestWithLeavesOtherEntriesAlone(t *testing.T) {
	got := Env{"A=1", "", "B=1", "A=2", "B=2"}.WithAll([]Variable{{Name: "B", Value: "3"}, {Name: "C", Value: "4"}, {Name: "B", Value: "5"}})
	if want := (Env{"A=1", "", "A=2", "C=4", "B=5"}); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

package environ

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/drainit/drainit/internal/hint"
)

var exported = map[string]string{
	`A=pa$SWORD1`:                      `pa$SWORD1`,
	`A=a#b # c`:                        `a#b # c`,
	`A={"k":"v\n"}`:                    `{"k":"v\n"}`,
	`A=C:\dir\`:                        `C:\dir\`,
	`A=${B}$$$PATH`:                    `${B}$$$PATH`,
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

func TestExportsStayLiteral(t *testing.T) {
	for text, value := range exported {
		for _, saved := range []string{text, text + "\n", byteOrderMark + strings.ReplaceAll(text+"\n", "\n", "\r\n")} {
			if got, err := parseExports(saved); err != nil || len(got) != 1 || got[0].Name != "A" || got[0].Value != value {
				t.Errorf("parseExports(%q) = %+v, %v; want %q", saved, got, err, value)
			}
		}
	}
}

var badExports = map[string]string{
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

func TestExportsAreRefusedWithTheLineAndNeverTheValue(t *testing.T) {
	for text, want := range badExports {
		_, err := parseExports(text)
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "secret") || hint.Of(err) == "" {
			t.Errorf("parseExports(%.40q) fails with %v; want %q and a hint", text, err, want)
		}
	}
}

func FuzzExports(f *testing.F) {
	for _, seeds := range []map[string]string{exported, badExports} {
		for text := range seeds {
			f.Add(text[:min(len(text), 200)])
		}
	}
	numbered := regexp.MustCompile(`^line \d+: `)
	f.Fuzz(func(t *testing.T, text string) {
		variables, err := parseExports(text)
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
		if windows, err := parseExports(strings.ReplaceAll(text, "\n", "\r\n")); !strings.Contains(text, "\x00") && !slices.Equal(windows, variables) {
			t.Fatalf("with CRLF: %+v, %v; with LF: %+v", windows, err, variables)
		}
	})
}

package environ

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/drainit/drainit/internal/hint"
)

// load returns the variables after an env file.
func load(text string) (map[string]string, error) {
	l := newLoader(Env{"HOST=db", "EMPTY=", "my-name=1"}, nil, nil)
	err := l.loadText(text, false)
	return l.values, err
}

// accepted gives the value that each file leaves in A.
var accepted = map[string]string{
	`A=4 #cores`:                  `4`,
	"A=4\t# cores":                `4`,
	`A="fast" # "slow"`:           `fast`,
	`A='fast'#slow`:               `fast`,
	`A=  # none`:                  ``,
	`A= # it's "none`:             ``,
	`A=a#b`:                       `a#b`,
	`A=#fff`:                      `#fff`,
	`A="a # b" # c`:               `a # b`,
	`A=`:                          ``,
	`A=""`:                        ``,
	"\t export\tA  =  x y \t":     `x y`,
	"\u00a0A\u00a0=\u00a0x\u00a0": `x`,
	"# c\n\n  # d\nA=1\n \n":      `1`,
	"A=1\nA=2":                    `2`,

	`A="a\nb\tc\r"`:       "a\nb\tc\r",
	`A="{\"k\":1}"`:       `{"k":1}`,
	`A="C:\\new\\"`:       `C:\new\`,
	`A="\d+\.x"`:          `\d+\.x`,
	`A="\${HOST} \$HOST"`: `${HOST} $HOST`,
	`A="\\${HOST}"`:       `\db`,
	`A=a\nb`:              `a\nb`,
	`A=C:\dir\`:           `C:\dir\`,
	`A={"k":"v"}`:         `{"k":"v"}`,
	`A=it's`:              `it's`,
	`A=b=c==`:             `b=c==`,
	`A=été`:               `été`,

	`A='${HOST} $HOST $$ \n \\ " #'`: `${HOST} $HOST $$ \n \\ " #`,
	`A='C:\dir\'`:                    `C:\dir\`,
	`A='Let\'s go'`:                  `Let's go`,

	`A=db://${HOST}/x`:           `db://db/x`,
	`A="${NO:-a\tb}${EMPTY:-1}"`: "a\tb1",
	`A=${NO:-${HOST:?}}`:         `db`,
	"HOST=other\nA=${HOST}":      `other`,
	"A=${HOST}\nHOST=later":      `db`,
	"A=1\nA=${A}2":               `12`,
	"B='${HOST}\\n'\nA=\"${B}\"": `${HOST}\n`,
	`A=pa$SWORD1`:                `pa$SWORD1`,
	`A="$2y$10$HOSTx.$"`:         `$2y$10$HOSTx.$`,
	"A=$(id)`id`":                "$(id)`id`",

	"HOST\nA=${HOST}": `db`,
	"HOST=other\nexport HOST # again\nA=${HOST}": `db`,
	"NO\nmy-name\nA=${NO:-unset}":                `unset`,
	"2FA_KEY=x\nA=${2FA_KEY}":                    `x`,

	"A=\"-----\n\n# no\nAB==\n-----\" # key": "-----\n\n# no\nAB==\n-----",
	"A='\n{\"a\": 1}\n'":                     "\n{\"a\": 1}\n",
	"A=\"x \nQQ=\"":                          "x \nQQ=",
}

func TestEnvFileValues(t *testing.T) {
	for text, want := range accepted {
		for _, saved := range []string{text, text + "\n", byteOrderMark + strings.ReplaceAll(text+"\n", "\n", "\r\n")} {
			values, err := load(saved)
			if got, set := values["A"]; err != nil || !set || got != want {
				t.Errorf("%q gives %q, %v; want %q", saved, got, err, want)
			}
		}
	}
}

func TestEnvFileNames(t *testing.T) {
	for _, name := range []string{"Logging:LogLevel", "2FA_KEY", "app.servers[0].host-name", "export", "exported", "ÉTÉ"} {
		if values, err := load(name + "=x"); values[name] != "x" {
			t.Errorf("%s: %v", name, err)
		}
	}
}

var refused = map[string]string{
	"A=1\nmy secret":                 "line 2: it has no =",
	"A: secret":                      "line 1: it has no =",
	"A:secret":                       "line 1: it has no =",
	"A=-----BEGIN\nsecret\n-----END": "line 3: it has no =",
	"[secret]":                       "line 1: it has no =",
	"my secret=1":                    "line 1: what comes before",
	"=secret":                        "line 1: what comes before",
	"A+=secret":                      "line 1: what comes before",
	"\nA=\"secret":                   "line 2: its opening quote is never closed",
	`A="secret\"`:                    "line 1: its opening quote is never closed",
	"A=\"secret\nB=\"two\"":          "line 1: its opening quote is never closed",
	"A=\"secret\nB=\"\"":             "line 1: its opening quote is never closed",
	"A=\"secret\nB=\"#fff\"":         "line 1: its opening quote is never closed",
	`A="{"secret":1}"`:               "line 1: text follows the closing quote",
	`A='secret' B=2`:                 "line 1: text follows the closing quote",
	"A='\n\n'\nB=secret$HOST/x":      "line 4: $HOST is ambiguous",
	"B=\nA=\"secret$B\"":             "line 2: $B is ambiguous",
	"A=${NO:-secret$HOST}":           "line 1: $HOST is ambiguous",
	"A=secret$$word":                 "line 1: $$ is ambiguous",
	`A="secret\'s"`:                  `line 1: \' and \0 are ambiguous`,
	`A="secret\0123"`:                `line 1: \' and \0 are ambiguous`,
	"A=secret${NO}":                  "line 1: the variable NO is not set",
	"A=${EMPTY:?needed}":             "line 1: the variable EMPTY is empty: needed",
	"A=${secret":                     "line 1: a ${ is never closed",
	"A=${HOST-secret}":               "line 1: a ${...} is not in a form",
	"A=${HOST:+secret}":              "line 1: a ${...} is not in a form",
	"A=secret\x00":                   "line 1: the value of A contains a NUL",
	"A=secret\xe9":                   "line 1: its value is not UTF-8",
	"A=secret\rB=2\r":                "line 1: it has a carriage return",
	"\xff\xfeA\x00=\x00":             "line 1: it is UTF-16",

	"A=" + strings.Repeat("secret", 30000):                                    "line 1: the value of A is over",
	"A=secret\n" + strings.Repeat("A=${A}${A}\n", 60):                         "line 16: it expands to over",
	"A=" + strings.Repeat("secret", 20000) + strings.Repeat("\nB=${A}", 9000): "line 10: the variables expand to over",
}

func TestEnvFileIsRefusedWithTheLineAndNeverTheValue(t *testing.T) {
	for text, want := range refused {
		_, err := load(text)
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error()+hint.Of(err), "secret") || hint.Of(err) == "" {
			t.Errorf("%.40q fails with %v; want %q and a hint", text, err, want)
		}
	}
}

func FuzzEnvFile(f *testing.F) {
	for _, seeds := range []map[string]string{accepted, refused} {
		for text := range seeds {
			f.Add(text[:min(len(text), 200)])
		}
	}
	numbered := regexp.MustCompile(`^line \d+: `)
	f.Fuzz(func(t *testing.T, text string) {
		values, err := load(text)
		if err != nil {
			if !numbered.MatchString(err.Error()) || hint.Of(err) == "" {
				t.Fatalf("no line number or no hint in %v", err)
			}
			return
		}
		for name, value := range values {
			if !IsName(name) || (Variable{Name: name, Value: value}).check() != nil {
				t.Fatalf("no program can be given %q=%q", name, value)
			}
		}
		if windows, err := load(strings.ReplaceAll(text, "\n", "\r\n")); !strings.Contains(text, "\x00") && !maps.Equal(windows, values) {
			t.Fatalf("with CRLF: %q, %v; with LF: %q", windows, err, values)
		}
	})
}

func FuzzAnyValueCanBeQuoted(f *testing.F) {
	f.Add("pa$$w\"ord # ${HOST}\\\r\n'")
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\r", `\r`)
	f.Fuzz(func(t *testing.T, value string) {
		value = strings.ReplaceAll(strings.ToValidUTF8(value[:min(len(value), 1000)], ""), "\x00", "")
		if values, err := load(`A="` + escape.Replace(value) + `"`); err != nil || values["A"] != value {
			t.Fatalf("%q in double quotes gives %q, %v", value, values["A"], err)
		}
		value = strings.NewReplacer("'", "", "\r", "").Replace(value)
		if values, err := load("A='" + value + "'"); err != nil || values["A"] != value {
			t.Fatalf("%q in single quotes gives %q, %v", value, values["A"], err)
		}
	})
}

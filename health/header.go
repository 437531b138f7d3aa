package health

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/drainit/drainit/internal/environ"
	"github.com/drainit/drainit/internal/hint"
)

// HeaderSpec is a --check-header, with the variables in its value not yet expanded.
type HeaderSpec header

type header struct{ name, value string }

var errHeaderBreak = hint.New("its value has a line break or another control character", "give each header a --check-header of its own")

// ParseHeader reads "Name: value".
func ParseHeader(text string) (HeaderSpec, error) {
	name, value, found := strings.Cut(strings.TrimSpace(text), ":")
	if !found || name == "" || !isVisible(name) || strings.ContainsAny(name, `"(),/;<=>?@[\]{}`) {
		return HeaderSpec{}, PrivateError{hint.New("it does not have the form NAME: VALUE", "write --check-header 'Host: example.com'"), "..."}
	}
	err := environ.CheckReferences(value)
	if hasControl(value) {
		err = errHeaderBreak
	}
	if err != nil {
		return HeaderSpec{}, PrivateError{err, name + ": ..."}
	}
	return HeaderSpec{name, value}, nil
}

func hasControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}

// addHeaders puts the user's headers after the login in the target's own URL,
// which wins over an Authorization that is meant for all targets.
func (t *Target) addHeaders(specs []HeaderSpec, env environ.Env) error {
	own := t.Headers
	for _, spec := range specs {
		value, err := env.Expand(spec.value)
		value = strings.TrimSpace(value)
		if hasControl(value) {
			err = errHeaderBreak
		}
		if err != nil {
			return fmt.Errorf("--check-header %s: %w", spec.name, err)
		}
		if !hasHeader(own, spec.name) {
			t.Headers = append(t.Headers, header{spec.name, value})
		}
	}
	return nil
}

func hasHeader(headers []header, name string) bool {
	return slices.ContainsFunc(headers, func(h header) bool { return strings.EqualFold(h.name, name) })
}

// request returns the GET for an HTTP target.
func (t *Target) request() []byte {
	usual := slices.DeleteFunc([]header{
		{"Host", net.JoinHostPort(t.Hosts[0].Host, t.Hosts[0].Port.String())},
		{"User-Agent", "drainit"}, {"Accept", "*/*"}, {"Connection", "close"},
	}, func(h header) bool { return hasHeader(t.Headers, h.name) })
	request := fmt.Appendf(nil, "GET %s HTTP/1.1\r\n", t.Path)
	for _, h := range append(usual, t.Headers...) {
		request = fmt.Appendf(request, "%s: %s\r\n", h.name, h.value)
	}
	return append(request, "\r\n"...)
}

package health

import "bytes"

// maxHead is the limit for a request's line and headers together.
const maxHead = 8 << 10

// line keeps the start of a line: enough for an endpoint's URL with any host name.
type line struct {
	text [320]byte
	size int
}

func (l *line) add(c byte) { l.size += copy(l.text[l.size:], []byte{c}) }

func (l *line) bytes() []byte { return l.text[:l.size] }

type requestPart uint8

const (
	inFirstLine requestPart = iota
	inQuery
	atLineStart
	inHeaderName
	inHeaderValue
)

// request reads a request's head as it arrives. It keeps only the first line,
// less its query, so that a crowd of slow clients costs little memory.
type request struct {
	first line
	part  requestPart
	size  int
}

// feed takes the next bytes. It returns statusOK at the end of a well-formed
// head, incomplete before that, and otherwise the refusal.
func (r *request) feed(data []byte) status {
	for _, c := range data {
		switch r.size++; {
		case r.size > maxHead:
			return statusHeadTooLarge
		case c == '\r', c == '\n' && r.first.size == 0: // a blank line may come first
		case c < ' ' && c != '\n' && c != '\t', c == '\n' && r.part == inHeaderName:
			return statusBadRequest
		case c == '\n' && r.part == atLineStart:
			return statusOK
		case c == '\n':
			if _, _, version := r.fields(); checkVersion(version) != statusOK {
				return checkVersion(version)
			}
			r.part = atLineStart
		case r.part == inFirstLine && c == '?':
			r.part = inQuery
		case r.part == inFirstLine, r.part == inQuery && c == ' ':
			r.part = inFirstLine
			r.first.add(c)
		case r.part == atLineStart:
			r.part = inHeaderName
		case r.part == inHeaderName && c == ':':
			r.part = inHeaderValue
		}
	}
	return incomplete
}

// fields splits the first line. The path has no slash at either end.
func (r *request) fields() (method, path, version []byte) {
	method, rest, _ := bytes.Cut(r.first.bytes(), []byte(" "))
	path, version, _ = bytes.Cut(rest, []byte(" "))
	if _, afterScheme, whole := bytes.Cut(path, []byte("://")); whole { // a URL, as a proxy gets
		_, path, _ = bytes.Cut(afterScheme, []byte("/"))
	}
	return method, bytes.Trim(path, "/"), version
}

func checkVersion(version []byte) status {
	switch {
	case len(version) != len("HTTP/1.1") || !bytes.HasPrefix(version, []byte("HTTP/")):
		return statusBadRequest
	case !bytes.HasPrefix(version, []byte("HTTP/1.")):
		return statusBadVersion
	}
	return statusOK
}

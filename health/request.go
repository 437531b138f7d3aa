package health

// maxHead is the limit for a request's line and headers together.
const maxHead = 8 << 10

type parsePart uint8

const (
	inMethod parsePart = iota
	inTarget
	inQuery
	inVersion
	atLineStart
	inHeaderName
	inHeaderValue
)

// status is an HTTP status code, or incomplete.
type status int

const (
	incomplete         status = 0
	statusOK           status = 200
	statusBadRequest   status = 400
	statusNotFound     status = 404
	statusBadMethod    status = 405
	statusHeadTooLarge status = 431
	statusUnavailable  status = 503
	statusBadVersion   status = 505
)

// word keeps the first bytes of a token. One that is cut matches no known word.
type word struct {
	text [16]byte
	size uint8
}

func (w *word) add(c byte) {
	if int(w.size) < len(w.text) {
		w.text[w.size] = c
		w.size++
	}
}

func (w *word) bytes() []byte { return w.text[:w.size] }

// request parses a request's head as it arrives and keeps only the few bytes
// that choose the answer, so a connection needs no buffer.
type request struct {
	method, path, version word

	part     parsePart
	size     uint16
	afterCR  bool
	absolute bool  // the target is a whole URL, as a proxy gets
	slashes  uint8 // seen in such a target; the third starts the path
}

// feed takes the next bytes. It returns statusOK at the end of a well-formed
// head, incomplete before that, and otherwise the refusal.
func (r *request) feed(data []byte) status {
	for _, c := range data {
		if r.size++; r.size > maxHead {
			return statusHeadTooLarge
		}
		if r.afterCR && c != '\n' {
			return statusBadRequest
		}
		if r.afterCR = c == '\r'; r.afterCR {
			continue
		}
		if result := r.take(c); result != incomplete {
			return result
		}
	}
	return incomplete
}

func (r *request) take(c byte) status {
	visible := c > ' ' && c != 0x7f
	switch {
	case r.part == inMethod && c == '\n' && r.method.size == 0: // a blank line may come first
	case r.part == inMethod && c == ' ' && r.method.size > 0:
		r.part = inTarget
	case r.part == inMethod && isToken(c):
		r.method.add(c)

	case (r.part == inTarget || r.part == inQuery) && c == ' ' && (r.path.size > 0 || r.absolute):
		r.part = inVersion
	case r.part == inTarget && c == '?':
		r.part = inQuery
	case r.part == inTarget && visible:
		r.takeTarget(c)
	case r.part == inQuery && visible:

	case r.part == inVersion && c == '\n':
		r.part = atLineStart
		return checkVersion(r.version.bytes())
	case r.part == inVersion && visible:
		r.version.add(c)

	case r.part == atLineStart && c == '\n':
		return statusOK
	case (r.part == atLineStart || r.part == inHeaderName) && isToken(c):
		r.part = inHeaderName
	case r.part == inHeaderName && c == ':':
		r.part = inHeaderValue
	case r.part == inHeaderValue && c == '\n':
		r.part = atLineStart
	case r.part == inHeaderValue && c != 0:

	default:
		return statusBadRequest
	}
	return incomplete
}

func (r *request) takeTarget(c byte) {
	if r.path.size == 0 && c != '/' && c != '*' {
		r.absolute = true
	}
	if r.absolute && r.slashes < 3 && c == '/' {
		r.slashes++
	}
	if !r.absolute || r.slashes == 3 {
		r.path.add(c)
	}
}

func checkVersion(v []byte) status {
	switch {
	case len(v) != 8 || string(v[:5]) != "HTTP/" || v[6] != '.' || !isDigit(v[5]) || !isDigit(v[7]):
		return statusBadRequest
	case v[5] != '1':
		return statusBadVersion
	}
	return incomplete
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isToken(c byte) bool {
	switch c {
	case '"', '(', ')', ',', '/', ':', ';', '<', '=', '>', '?', '@', '[', '\\', ']', '{', '}':
		return false
	}
	return c > ' ' && c < 0x7f
}

package health

import (
	"bytes"
	"errors"
	"strconv"
)

var (
	errNoReply = errors.New("the connection was closed without an HTTP reply")
	errNotHTTP = errors.New("the reply is not HTTP/1")
)

// StatusError is an HTTP status outside 200 to 399.
type StatusError struct {
	Code int
	// Body is the first line of the body, if it came with the status.
	Body string
}

func (e StatusError) Error() string { return "HTTP status " + strconv.Itoa(e.Code) }

// replyReader finds the final status of an HTTP reply.
type replyReader struct {
	line     line
	interim  bool // in the headers of a 1xx reply
	complete bool
	refusal  error // the last StatusError, reused so that a failing check makes no garbage
}

func (r *replyReader) reset() { *r = replyReader{refusal: r.refusal} }

// feed takes the next bytes. It reports complete once, with the verdict.
func (r *replyReader) feed(data []byte) (complete bool, verdict error) {
	for i := 0; i < len(data) && !r.complete; i++ {
		if data[i] != '\n' {
			r.line.add(data[i])
			continue
		}
		text := bytes.TrimSpace(r.line.bytes())
		r.line.size = 0
		switch code := statusCode(text); {
		case r.interim, 100 <= code && code < 200 && code != 101:
			r.interim = len(text) > 0
		default:
			r.complete = true
			return true, r.judge(code, data[i:])
		}
	}
	return false, nil
}

func (r *replyReader) judge(code int, rest []byte) error {
	if code == 0 {
		return errNotHTTP
	} else if 200 <= code && code < 400 {
		return nil
	}
	_, body, _ := bytes.Cut(rest, []byte("\n\r\n"))
	body, _, _ = bytes.Cut(body[:min(len(body), maxOutput)], []byte("\n"))
	if last, _ := errors.AsType[StatusError](r.refusal); last.Code != code || last.Body != string(body) {
		r.refusal = StatusError{code, string(body)}
	}
	return r.refusal
}

// statusCode returns the code in "HTTP/1.1 200 OK", or zero.
func statusCode(line []byte) int {
	version, rest, _ := bytes.Cut(line, []byte(" "))
	digits, _, _ := bytes.Cut(rest, []byte(" "))
	if checkVersion(version) != statusOK || len(digits) != 3 {
		return 0
	}
	code, _ := strconv.Atoi(string(digits))
	return code
}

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
	line     word
	interim  bool // in the headers of a 1xx reply
	complete bool
}

func (r *replyReader) reset() { *r = replyReader{} }

// feed takes the next bytes. It reports complete once, with the verdict.
func (r *replyReader) feed(data []byte) (complete bool, verdict error) {
	for i, c := range data {
		if r.complete {
			break
		}
		if c != '\n' {
			if c != '\r' {
				r.line.add(c)
			}
			continue
		}
		if r.interim {
			r.interim, r.line = r.line.size > 0, word{}
			continue
		}
		code := statusCode(r.line.bytes())
		if 100 <= code && code < 200 && code != 101 {
			r.interim, r.line = true, word{}
			continue
		}
		r.complete = true
		switch {
		case code == 0:
			return true, errNotHTTP
		case code < 200 || code > 399:
			_, body, _ := bytes.Cut(data[i:], []byte("\n\r\n"))
			body, _, _ = bytes.Cut(body, []byte("\n"))
			return true, StatusError{code, string(body[:min(len(body), maxOutput)])}
		}
		return true, nil
	}
	return false, nil
}

// statusCode returns the code in "HTTP/1.1 200 OK", or zero.
func statusCode(line []byte) (code int) {
	if len(line) < 12 || checkVersion(line[:8]) != incomplete || line[8] != ' ' || len(line) > 12 && line[12] != ' ' {
		return 0
	}
	for _, c := range line[9:12] {
		if !isDigit(c) {
			return 0
		}
		code = code*10 + int(c-'0')
	}
	return code
}

package health

import (
	"strconv"
	"time"
)

const (
	plainText  = "text/plain; charset=utf-8"
	jsonText   = "application/json"
	promText   = "text/plain; version=0.0.4; charset=utf-8"
	dateLayout = "Mon, 02 Jan 2006 15:04:05 GMT"
)

// Reporter returns the current state. Open holds are needed only with detail.
type Reporter func(detail bool) Report

// responder turns a request into the bytes of its answer, in buffers that it reuses.
type responder struct {
	report    Reporter
	body, out text
}

func (r *responder) respond(req *request, parsed status) []byte {
	r.body = r.body[:0]
	code, contentType := parsed, plainText
	if parsed == statusOK {
		code, contentType = r.route(req)
	}
	if len(r.body) == 0 {
		r.body.add(code.reason(), "\n")
	}

	out := &r.out
	*out = (*out)[:0]
	out.add("HTTP/1.1 ").int(int64(code)).add(" ", code.reason(), "\r\nDate: ")
	*out = time.Now().UTC().AppendFormat(*out, dateLayout)
	out.add("\r\nContent-Type: ", contentType, "\r\nContent-Length: ").int(int64(len(r.body)))
	if code == statusBadMethod || string(req.method.bytes()) == "OPTIONS" {
		out.add("\r\nAllow: GET, HEAD, OPTIONS")
	}
	out.add("\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n")
	if string(req.method.bytes()) != "HEAD" {
		*out = append(*out, r.body...)
	}
	return *out
}

type endpoint int

const (
	noEndpoint endpoint = iota
	readyEndpoint
	liveEndpoint
	startupEndpoint
	statusEndpoint
	metricsEndpoint
)

func findEndpoint(req *request) endpoint {
	path := req.path.bytes()
	if len(path) > 0 && path[len(path)-1] == '/' {
		path = path[:len(path)-1]
	}
	switch string(path) {
	case "/ready", "/readyz":
		return readyEndpoint
	case "/live", "/livez", "/healthz":
		return liveEndpoint
	case "/startup":
		return startupEndpoint
	case "/status":
		return statusEndpoint
	case "/metrics":
		return metricsEndpoint
	case "", "*":
		// HAProxy's default check, which asks whether to send traffic.
		if string(req.method.bytes()) == "OPTIONS" {
			return readyEndpoint
		}
	}
	return noEndpoint
}

func (r *responder) route(req *request) (status, string) {
	switch string(req.method.bytes()) {
	case "GET", "HEAD", "OPTIONS":
	default:
		return statusBadMethod, plainText
	}
	found := findEndpoint(req)
	report := r.report(found >= statusEndpoint)
	switch found {
	case readyEndpoint:
		return r.verdict(report.Ready, "ready", report.NotReady), plainText
	case liveEndpoint:
		return r.verdict(report.Live, "live", report.NotLive), plainText
	case startupEndpoint:
		return r.verdict(report.BeenReady, "started", report.NotReady), plainText
	case statusEndpoint:
		report.writeStatus(&r.body)
		return statusOK, jsonText
	case metricsEndpoint:
		report.writeMetrics(&r.body)
		return statusOK, promText
	case noEndpoint:
	}
	return statusNotFound, plainText
}

func (r *responder) verdict(ok bool, yes, why string) status {
	if ok {
		r.body.add(yes, "\n")
		return statusOK
	}
	r.body.add(why, "\n")
	return statusUnavailable
}

func (s status) reason() string {
	switch s {
	case statusOK:
		return "OK"
	case statusNotFound:
		return "Not Found"
	case statusBadMethod:
		return "Method Not Allowed"
	case statusHeadTooLarge:
		return "Request Header Fields Too Large"
	case statusUnavailable:
		return "Service Unavailable"
	case statusBadVersion:
		return "HTTP Version Not Supported"
	case statusBadRequest, incomplete:
	}
	return "Bad Request"
}

// text is a buffer that is appended to without allocating, once it has grown.
type text []byte

func (t *text) add(parts ...string) *text {
	for _, part := range parts {
		*t = append(*t, part...)
	}
	return t
}

func (t *text) int(n int64) *text {
	*t = strconv.AppendInt(*t, n, 10)
	return t
}

func (t *text) flag(set bool) *text {
	if set {
		return t.add("1")
	}
	return t.add("0")
}

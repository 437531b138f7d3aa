package health

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"
)

// status is an HTTP status line without its version, or incomplete.
type status string

const (
	incomplete         status = ""
	statusOK           status = "200 OK"
	statusBadRequest   status = "400 Bad Request"
	statusNotFound     status = "404 Not Found"
	statusBadMethod    status = "405 Method Not Allowed"
	statusHeadTooLarge status = "431 Request Header Fields Too Large"
	statusUnavailable  status = "503 Service Unavailable"
	statusBadVersion   status = "505 HTTP Version Not Supported"
)

const (
	plainText  = "text/plain; charset=utf-8"
	jsonText   = "application/json"
	promText   = "text/plain; version=0.0.4; charset=utf-8"
	dateLayout = "Mon, 02 Jan 2006 15:04:05 GMT"
)

// responder turns a request into the bytes of its answer. It reuses all its
// memory: garbage would stay resident until the heap had grown by megabytes.
type responder struct {
	report    Reporter
	body, out text
	json      *json.Encoder // writes to body
	document  statusDocument
}

func newResponder(report Reporter) *responder {
	r := &responder{report: report, document: statusDocument{Checks: []checkEntry{}, Holders: []holderEntry{}}}
	r.json = json.NewEncoder(&r.body)
	return r
}

func (r *responder) respond(req *request, code status) []byte {
	r.body.Reset()
	method, path, _ := req.fields()
	contentType := plainText
	if code == statusOK {
		code, contentType = r.route(string(method), path)
	}
	if r.body.Len() == 0 {
		r.body.add(string(code[len("200 "):]), "\n")
	}

	r.out.Reset()
	r.out.add("HTTP/1.1 ", string(code), "\r\nDate: ")
	r.out.Write(time.Now().UTC().AppendFormat(r.out.AvailableBuffer(), dateLayout))
	r.out.add("\r\nContent-Type: ", contentType, "\r\nContent-Length: ").number(int64(r.body.Len()))
	if code == statusBadMethod || string(method) == "OPTIONS" {
		r.out.add("\r\nAllow: GET, HEAD, OPTIONS")
	}
	r.out.add("\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n")
	if string(method) != "HEAD" {
		r.out.Write(r.body.Bytes())
	}
	return r.out.Bytes()
}

func (r *responder) route(method string, path []byte) (code status, contentType string) {
	if method != "GET" && method != "HEAD" && method != "OPTIONS" {
		return statusBadMethod, plainText
	}
	report := r.report(false)
	switch string(path) {
	case "", "*":
		if method == "OPTIONS" { // HAProxy's default check, which asks whether to send traffic
			return r.verdict(report.Ready, "ready", report.NotReady)
		}
	case "ready", "readyz":
		return r.verdict(report.Ready, "ready", report.NotReady)
	case "live", "livez", "healthz":
		return r.verdict(report.Live, "live", report.NotLive)
	case "startup":
		return r.verdict(report.BeenReady, "started", report.NotReady)
	case "status":
		r.document.fill(r.report(true))
		_ = r.json.Encode(&r.document)
		return statusOK, jsonText
	case "metrics":
		r.body.metrics(r.report(true))
		return statusOK, promText
	}
	return statusNotFound, plainText
}

func (r *responder) verdict(ok bool, yes, why string) (status, string) {
	if ok {
		r.body.add(yes, "\n")
		return statusOK, plainText
	}
	r.body.add(why, "\n")
	return statusUnavailable, plainText
}

// text stands in for fmt.Fprint, whose arguments are allocated.
type text struct{ bytes.Buffer }

func (t *text) add(parts ...string) *text {
	for _, part := range parts {
		t.WriteString(part)
	}
	return t
}

func (t *text) number(n int64) { t.Write(strconv.AppendInt(t.AvailableBuffer(), n, 10)) }

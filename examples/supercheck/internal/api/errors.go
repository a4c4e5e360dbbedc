package api

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mcpsafe/mcpsafe/middleware"
)

// BadKeyAdvice is what to do about a 401, which SuperCheck gives for all of these causes alike.
const BadKeyAdvice = "SuperCheck does not accept this key: it has expired, was disabled or deleted, or its user was removed from the organization. " +
	"Renew it by generating a new key under Project Settings, CLI Tokens, or contact an administrator."

// A fault is a failure that has no HTTP status.
type fault int

const (
	unsent fault = iota + 1 // nothing reached SuperCheck
	untrusted
	broken
	slow
	oversized
	unreadable
)

// An Error is a failed request. Its text is fit for a model, and never holds SQL.
// Where one of the guard's denial codes fits, it unwraps to that denial.
type Error struct {
	Status     int // zero if no usable reply came
	RetryAfter time.Duration

	fault   fault
	cause   error
	route   string
	write   bool
	said    string // SuperCheck's own words, for a 4xx only
	upgrade bool   // a 403 that is the plan's limit
	body    []byte
}

// StatusOf returns the HTTP status behind err, or zero.
func StatusOf(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}

func transportError(err error) *Error {
	if errors.Is(err, errTooLarge) {
		return &Error{fault: oversized, cause: err}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &Error{fault: untrusted, cause: err}
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return &Error{fault: unsent, cause: err}
	}
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		return &Error{fault: slow, cause: err}
	}
	return &Error{fault: broken, cause: err}
}

func statusError(status int, header http.Header, body []byte) *Error {
	e := &Error{Status: status, RetryAfter: retryAfter(header.Get("Retry-After")), body: body}
	var reply struct{ Error, Message, Details, Upgrade Text }
	if status < http.StatusInternalServerError && json.Unmarshal(body, &reply) == nil {
		for _, part := range []Text{reply.Error, reply.Message, reply.Details} {
			if part != "" {
				e.said += " " + strings.TrimSuffix(string(part), ".") + "."
			}
		}
		e.upgrade = reply.Upgrade != ""
	}
	return e
}

func retryAfter(value string) time.Duration {
	const longest = 24 * time.Hour
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return min(max(time.Duration(seconds)*time.Second, time.Millisecond), longest)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(at), time.Millisecond), longest)
	}
	return 0
}

func (e *Error) timedOut() bool { return e.fault == slow || e.Status == http.StatusGatewayTimeout }

func (e *Error) down() bool {
	return e.fault == unsent || e.fault == broken || e.Status == http.StatusBadGateway || e.Status == http.StatusServiceUnavailable
}

func (e *Error) Error() string {
	_, text := e.explain()
	return text
}

// Unwrap returns the denial that e amounts to, if any.
func (e *Error) Unwrap() error {
	code, text := e.explain()
	if code == "" {
		return nil
	}
	return &middleware.Denial{Code: code, Message: text, RetryAfter: e.RetryAfter}
}

var whenMissing = map[string]string{
	"tests":        "test in this project. Call listTests for the ids.",
	"jobs":         "job in this project. Call listJobs for the ids.",
	"monitors":     "monitor, or no such test for it, in this project. Call listMonitors or listTests for the ids.",
	"runs":         "run in this project. Call getTestResults or getJobStatus for the ids.",
	"status-pages": "status page in this project. Call listStatusPages for the ids.",
	"projects":     "project. It may have been deleted; create a token in another project.",
	"context":      "project for this key. It may have been deleted, or SUPERCHECK_URL may not be a SuperCheck's address.",
	"test-results": "report. Run the test first, or call getTestResults.",
}

func (e *Error) explain() (middleware.Code, string) {
	next := "Try again later."
	if e.write && e.fault != unsent {
		next = "The request was not repeated, since it may have taken effect: check with a list tool before you try again."
	}
	switch {
	case e.timedOut():
		return middleware.CodeTimeout, "SuperCheck did not answer in time. " + next
	case e.down():
		return middleware.CodeUnavailable, "SuperCheck is down or cannot be reached at SUPERCHECK_URL. " + next
	case e.fault == untrusted:
		return middleware.CodeUnavailable, "SuperCheck's TLS certificate is not trusted here, so nothing was sent. Check SUPERCHECK_URL, or add its authority to this machine's trusted ones."
	case e.fault == oversized:
		return "", fmt.Sprintf("SuperCheck answered, but %v. Look at this in SuperCheck's web app.", e.cause)
	case e.fault == unreadable:
		return "", "SuperCheck's reply could not be understood; check that SUPERCHECK_URL is its address. " + next
	case e.Status == http.StatusUnauthorized:
		return middleware.CodeUnauthenticated, BadKeyAdvice
	case e.Status == http.StatusPaymentRequired, e.Status == http.StatusForbidden && e.upgrade:
		return middleware.CodeQuotaExceeded, "SuperCheck's billing refused this." + e.said + " An owner can change the plan or the spending limit."
	case e.Status == http.StatusForbidden:
		return middleware.CodeForbidden, "SuperCheck refused this." + e.said + " Your role may have changed; an administrator can restore it."
	case e.Status == http.StatusTooManyRequests:
		if next = "Try again when some runs have ended."; e.RetryAfter > 0 {
			next = fmt.Sprintf("Try again in %s.", e.RetryAfter.Round(time.Second))
		}
		return middleware.CodeRateLimited, "SuperCheck is taking no more for now." + e.said + " " + next
	case e.Status == http.StatusBadRequest:
		return middleware.CodeInvalidArguments, "SuperCheck rejected the request." + e.said
	case e.Status == http.StatusNotFound:
		kind, _, _ := strings.Cut(strings.TrimPrefix(e.route, "/"), "/")
		return "", "SuperCheck has no such " + cmp.Or(whenMissing[kind], "route. Check SUPERCHECK_URL and SuperCheck's version.")
	case e.Status/100 == 3:
		return "", "SuperCheck's address redirects, and a key is never sent on. Set SUPERCHECK_URL to the final address."
	case e.Status >= http.StatusInternalServerError:
		return "", fmt.Sprintf("SuperCheck failed with status %d; its own log has the cause.%s %s", e.Status, knownCauses[e.method()+e.route], next)
	}
	return "", fmt.Sprintf("SuperCheck answered with status %d.%s", e.Status, e.said)
}

func (e *Error) method() string {
	if e.write {
		return "POST "
	}
	return "GET "
}

// knownCauses are the ordinary conditions that SuperCheck reports as a 500.
var knownCauses = map[string]string{
	"POST /tests/{id}/execute":                 " A full execution queue looks like this: see getDashboardStats.",
	"POST /tests":                              " An organization without a subscription gets this.",
	"POST /monitors":                           " An organization without a subscription gets this.",
	"GET /test-results/{id}/report/index.html": " A run that failed without writing a report looks like this: see getTestResults.",
}

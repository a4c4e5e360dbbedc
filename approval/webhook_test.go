package approval

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/mcpsafe/mcpsafe/middleware"
)

// The example that the Standard Webhooks project tests its own libraries with.
const exampleSecret = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

func exampleKey(t *testing.T) []byte {
	key, err := base64.StdEncoding.DecodeString(exampleSecret)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func TestSignatureMatchesThePublishedExample(t *testing.T) {
	got := signature(exampleKey(t), "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`))
	if want := "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

type delivery struct {
	header http.Header
	body   []byte
}

// postOnce sends r to a receiver that answers as told, and returns the one message that it must get.
func postOnce(t *testing.T, cfg WebhookConfig, r Request, answer http.HandlerFunc) (delivery, error) {
	t.Helper()
	got := make(chan delivery, 20)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		got <- delivery{req.Header, body}
		answer(w, req)
	}))
	defer receiver.Close()
	cfg.URL = receiver.URL + "/private-path"
	notify, err := Webhook(cfg)
	if err != nil {
		t.Fatal(err)
	}
	err = notify(t.Context(), r)
	if len(got) != 1 {
		t.Fatalf("the receiver got %d messages (%v)", len(got), err)
	}
	return <-got, err
}

func acknowledge(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }

func TestWebhookIsSignedAndCarriesNoArgumentValue(t *testing.T) {
	before := time.Now().Unix()
	r := Request{ID: "apr_1", Tool: "deleteNote", Scopes: []middleware.Scope{{Kind: "project", ID: "apollo"}}}
	got, err := postOnce(t, WebhookConfig{Secret: "whsec_" + exampleSecret}, r, acknowledge)
	var event struct {
		Type string
		Data Request
	}
	if err := errors.Join(err, json.Unmarshal(got.body, &event)); err != nil {
		t.Fatal(err)
	}
	if event.Type != "approval.requested" || event.Data.Tool != r.Tool || strings.Contains(string(got.body), "apollo") {
		t.Errorf("sent %s", got.body)
	}
	timestamp := got.header.Get("Webhook-Timestamp")
	if seconds, _ := strconv.ParseInt(timestamp, 10, 64); seconds < before || seconds > time.Now().Unix() ||
		got.header.Get("Webhook-Id") != r.ID || got.header.Get("Webhook-Signature") != signature(exampleKey(t), r.ID, timestamp, got.body) {
		t.Errorf("sent the headers %v", got.header)
	}
}

func TestSlackMessageKeepsNamesAsText(t *testing.T) {
	r := Request{ID: "apr_1", User: "`<!channel>\n", Tenant: "a&b", Tool: "deleteNote", Server: "notes", Risk: middleware.RiskHigh}
	got, err := postOnce(t, WebhookConfig{Slack: true}, r, acknowledge)
	var message map[string]string
	if err := errors.Join(err, json.Unmarshal(got.body, &message)); err != nil {
		t.Fatal(err)
	}
	want := "`'&lt;!channel&gt;\\n` of `a&amp;b` asks to run `deleteNote` on `notes` (high risk). To read it: `mcpsafe approvals show apr_1`"
	if len(message) != 1 || message["text"] != want {
		t.Errorf("sent %q, want %q", message, want)
	}
}

func TestWebhookFailureSaysWhetherAndWhenToRetry(t *testing.T) {
	for _, c := range []struct {
		status     int
		retryAfter string
		final      bool
		wait       time.Duration
	}{
		{status: http.StatusInternalServerError}, {status: http.StatusTemporaryRedirect}, {status: http.StatusGone, final: true},
		{http.StatusTooManyRequests, "7", false, 7 * time.Second}, {http.StatusTooManyRequests, "86400", false, time.Minute},
	} {
		_, err := postOnce(t, WebhookConfig{Slack: true}, Request{}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.Header().Set("Retry-After", c.retryAfter)
			w.WriteHeader(c.status)
		})
		var wait time.Duration
		if after, ok := errors.AsType[*backoff.RetryAfterError](err); ok {
			wait = after.Duration
		}
		if _, final := errors.AsType[*backoff.PermanentError](err); err == nil || final != c.final || wait != c.wait {
			t.Errorf("%+v gave %v (final: %v, wait: %v)", c, err, final, wait)
		}
	}
}

func TestWebhookErrorsKeepItsURLPrivate(t *testing.T) {
	_, err := postOnce(t, WebhookConfig{Slack: true}, Request{}, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	failures := []error{err}
	for _, cfg := range []WebhookConfig{
		{URL: "/private-path", Slack: true},
		{URL: "ftp://127.0.0.1/private-path", Slack: true},
		{URL: "http://127.0.0.1/private-path"},
		{URL: "http://127.0.0.1/private-path", Secret: "whsec_c2hvcnQ="},
		{URL: "http://127.0.0.1/private-path", Secret: "whsec_" + exampleSecret + "!", Slack: true},
	} {
		_, err := Webhook(cfg)
		failures = append(failures, err)
	}
	for i, err := range failures {
		if err == nil || strings.Contains(err.Error(), "private-path") {
			t.Errorf("case %d gave %v", i, err)
		}
	}
}

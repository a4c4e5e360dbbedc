package approval

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/mcpsafe/mcpsafe/internal/printable"
)

const minWebhookKeyBytes = 24

// WebhookConfig configures [Webhook].
type WebhookConfig struct {
	URL string // required; it is kept out of errors, since a chat service's is a secret
	// Secret signs each message: "whsec_" and at least 24 bytes in base64.
	// It is required unless Slack is set.
	Secret string
	// Slack sends only {"text": …}, as Slack's incoming hooks and their likes expect.
	Slack bool
	// Client defaults to [http.DefaultClient]. Redirects are never followed.
	Client *http.Client
}

// Webhook returns a function for [Options.Notify] that posts each request by
// the Standard Webhooks convention, as the event "approval.requested".
// Its webhook-id is the request's id, so a receiver can drop a retry.
func Webhook(cfg WebhookConfig) (func(context.Context, Request) error, error) {
	address, err := url.Parse(cfg.URL)
	if err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
		return nil, errors.New("approval: the webhook's URL must be a whole http or https address")
	}
	w := webhook{url: cfg.URL, slack: cfg.Slack}
	if cfg.Secret != "" || !cfg.Slack {
		w.key, err = base64.StdEncoding.DecodeString(strings.TrimPrefix(cfg.Secret, "whsec_"))
		if err != nil || len(w.key) < minWebhookKeyBytes {
			return nil, errors.New(`approval: the webhook's Secret must be "whsec_" and at least 24 bytes in base64, as from "openssl rand -base64 32"`)
		}
	}
	if cfg.Client != nil {
		w.client = *cfg.Client
	}
	w.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return w.post, nil
}

type webhook struct {
	url    string
	key    []byte
	slack  bool
	client http.Client
}

func (w *webhook) post(ctx context.Context, r Request) error {
	body, err := json.Marshal(w.payload(r))
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	req.Header.Set("Content-Type", "application/json")
	if w.key != nil {
		timestamp := strconv.FormatInt(time.Now().Unix(), 10)
		req.Header.Set("Webhook-Id", r.ID)
		req.Header.Set("Webhook-Timestamp", timestamp)
		req.Header.Set("Webhook-Signature", signature(w.key, r.ID, timestamp, body))
	}
	resp, err := w.client.Do(req)
	if err != nil {
		return withoutURL(err)
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4096) // Lets the connection be used again.
	if resp.StatusCode/100 == 2 {
		return nil
	}
	err = fmt.Errorf("the webhook answered with status %d", resp.StatusCode)
	if resp.StatusCode == http.StatusGone {
		return backoff.Permanent(err)
	}
	if seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After")); seconds > 0 {
		return errors.Join(err, backoff.RetryAfter(min(seconds, 60)))
	}
	return err
}

func signature(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("posting to the webhook: %w", err)
}

// slackText keeps a name from becoming a mention, a link or the end of its code span.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")

func (w *webhook) payload(r Request) any {
	r.Scopes = nil
	if !w.slack {
		return map[string]any{"type": "approval.requested", "timestamp": r.Created, "data": r}
	}
	code := func(name string) string { return "`" + slackText.Replace(printable.Line(cut(name, 200))) + "`" }
	return map[string]string{"text": fmt.Sprintf("%s of %s asks to run %s on %s (%s risk). To read it: %s",
		code(r.User), code(r.Tenant), code(r.Tool), code(r.Server), r.Risk, code("mcpsafe approvals show "+r.ID))}
}

// Package api is a client for SuperCheck's HTTP API. It can read, create and
// run. It has no way to update or delete, although the tokens that it carries can.
package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mcpsafe/mcpsafe/middleware"
)

const (
	attemptTimeout = 25 * time.Second // with the reading of its reply

	maxReplyBytes  = 32 << 20 // a page of jobs carries every script
	maxReportBytes = 2 << 20
	maxEventBytes  = 256 << 10
)

// A Client reaches one SuperCheck. It holds no token; see [Client.As].
type Client struct {
	// HTTP must not follow redirects, which would take a token elsewhere.
	HTTP *http.Client

	base string
	log  *slog.Logger
}

// New returns a client for the SuperCheck at address.
func New(address string, log *slog.Logger) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || strings.ContainsAny(address, "?#") {
		return nil, errors.New("it must be an http or https address with no password or query, such as https://supercheck.example.com")
	}
	return &Client{
		HTTP: &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		base: strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/api"),
		log:  log,
	}, nil
}

// A Session makes requests with one caller's token.
type Session struct {
	client *Client
	token  middleware.Token
}

// As returns a session for token.
func (c *Client) As(token middleware.Token) Session { return Session{c, token} }

type request struct {
	// route is a path under /api, in which {id} stands for id.
	route, id string
	query     url.Values
	// body, unless nil, makes the request a POST. There is no other method.
	body any
	// harmless marks a POST that changes nothing, and so can be repeated.
	harmless bool
	// once forbids every retry.
	once bool
	// read takes what is wanted of a 200's body. The default is all of it.
	read func(io.Reader) ([]byte, error)
}

func (r request) repeatable() bool { return r.body == nil || r.harmless }

func (r request) method() string {
	if r.body == nil {
		return http.MethodGet
	}
	return http.MethodPost
}

// fetch sends r and decodes its reply.
func fetch[T any](ctx context.Context, s Session, r request) (T, error) {
	var value T
	data, err := s.send(ctx, r)
	if err != nil {
		return value, err
	}
	if err = json.Unmarshal(data, &value); err == nil && !isWhole(value, data) {
		err = errors.New("the reply lacks its main field")
	}
	if err != nil {
		return value, s.failed(r, &Error{fault: unreadable, cause: err})
	}
	return value, nil
}

// isWhole keeps a reply such as {} from passing for an empty record.
func isWhole(value any, data []byte) bool {
	if record, ok := value.(interface{ whole() bool }); ok {
		return record.whole()
	}
	return !bytes.Equal(bytes.TrimSpace(data), []byte("null"))
}

func (s Session) attempt(ctx context.Context, r request) ([]byte, *Error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	var body []byte
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			return nil, &Error{fault: unsent, cause: err}
		}
	}
	address := s.client.base + "/api" + strings.Replace(r.route, "{id}", r.id, 1)
	if len(r.query) > 0 {
		address += "?" + r.query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, r.method(), address, bytes.NewReader(body))
	if err != nil {
		return nil, &Error{fault: unsent, cause: err}
	}
	req.Header.Set("User-Agent", "mcpsafe-supercheck")
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if token := s.token.Reveal(); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := s.client.HTTP.Do(req)
	if err != nil {
		return nil, transportError(err)
	}
	defer resp.Body.Close()

	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusCreated {
		data, _ := io.ReadAll(io.LimitReader(resp.Body, maxEventBytes)) // The status says enough without it.
		return nil, statusError(resp.StatusCode, resp.Header, data)
	}
	if r.read == nil {
		r.read = upTo(maxReplyBytes)
	}
	data, err := r.read(resp.Body)
	if err != nil {
		return nil, transportError(err)
	}
	return data, nil
}

var errTooLarge = errors.New("the reply is too large")

func upTo(limit int) func(io.Reader) ([]byte, error) {
	return func(body io.Reader) ([]byte, error) {
		data, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
		if len(data) > limit {
			return nil, fmt.Errorf("%w: over %d MiB", errTooLarge, limit>>20)
		}
		return data, err
	}
}

// firstEvent reads one event's data from a stream that never ends by itself.
func firstEvent(body io.Reader) ([]byte, error) {
	lines := bufio.NewScanner(io.LimitReader(body, maxEventBytes))
	lines.Buffer(nil, maxEventBytes)
	for lines.Scan() {
		if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
			return data, nil
		}
	}
	return nil, lines.Err()
}

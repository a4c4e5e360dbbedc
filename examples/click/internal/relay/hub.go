// Package relay carries requests to users' browsers, which send them with their own sessions.
package relay

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/invoke"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/workspace"
	"github.com/mcpsafe/mcpsafe/middleware"
)

const (
	protocolVersion = "1"
	helloWait       = 10 * time.Second
	maxHello        = 32 << 10
	maxGreeting     = 64 // sockets that have yet to say hello
)

// A Hub knows which browsers are online.
type Hub struct {
	space  *workspace.Workspace
	record middleware.RecordAction

	greeting chan struct{}
	mu       sync.Mutex
	online   []*browser // the newest last
	codes    map[workspace.Owner]pairingCode
	closed   bool
}

// NewHub returns a hub for the browsers that are paired in space. Pairings and uploads go through record.
func NewHub(space *workspace.Workspace, record middleware.RecordAction) *Hub {
	return &Hub{space: space, record: record, greeting: make(chan struct{}, maxGreeting), codes: map[workspace.Owner]pairingCode{}}
}

// Mount adds the extension's routes.
func (h *Hub) Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /ws", extensionOnly(h.serveSocket))
	mux.HandleFunc("POST /api/pair", extensionOnly(h.servePairing))
	mux.HandleFunc("POST /api/traces", extensionOnly(h.serveUpload))
}

// extensionOnly refuses web pages, whose browser always says where they are from.
func extensionOnly(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if origin := r.Header.Get("Origin"); origin != "" && !strings.HasPrefix(origin, "chrome-extension://") {
			answer(w, http.StatusForbidden, "error", "This address is for the extension, not for web pages.")
			return
		}
		next(w, r)
	}
}

// Browser returns the one that carries all of a call's requests: the newest of the owner's that allows the site.
func (h *Hub) Browser(owner workspace.Owner, site string) (invoke.Transport, *invoke.Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	problem := "None of your browsers is connected. Open the one with the MCP.click extension, or pair one on the review page."
	for _, b := range slices.Backward(h.online) {
		if b.device.Owner != owner {
			continue
		}
		if b.allows(site) {
			return b, nil
		}
		problem = "Your browser is connected, but does not allow " + site + ". Add it to the sites in the extension's options."
	}
	return nil, invoke.Fail(invoke.Offline, "%s Nothing was sent.", problem)
}

// Online reports whether a paired browser is connected.
func (h *Hub) Online(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.online, func(b *browser) bool { return b.device.ID == id })
}

// Unpair ends a browser's token and its connection.
func (h *Hub) Unpair(owner workspace.Owner, id string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.space.RemoveDevice(owner, id); err != nil {
		return err
	}
	h.drop(func(b *browser) bool { return b.device.ID == id })
	return nil
}

// Close ends every connection.
func (h *Hub) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.drop(func(*browser) bool { return true })
}

// drop needs h.mu.
func (h *Hub) drop(which func(*browser) bool) {
	h.online = slices.DeleteFunc(h.online, func(b *browser) bool {
		if !which(b) {
			return false
		}
		b.hangUp()
		return true
	})
}

func (h *Hub) serveSocket(w http.ResponseWriter, r *http.Request) {
	select {
	case h.greeting <- struct{}{}:
	default:
		answer(w, http.StatusServiceUnavailable, "error", "Too many browsers are connecting. Try again.")
		return
	}
	greeted := sync.OnceFunc(func() { <-h.greeting })
	defer greeted()
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // extensionOnly has checked the origin.
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // The socket is done with either way.
	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	b := &browser{conn: conn, life: ctx, hangUp: hangUp, waiting: map[string]chan message{}}

	conn.SetReadLimit(maxHello)
	hello, err := b.read(helloWait)
	if err != nil {
		return
	}
	if refusal := h.admit(b, hello); refusal != "" {
		_ = b.write(message{Type: "error", Error: refusal}) // It is closed next, told or not.
		return
	}
	greeted()
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.drop(func(other *browser) bool { return other == b })
	}()
	b.serve(hello)
}

// admit checks the token under the lock, so that it cannot be unpaired in between.
func (h *Hub) admit(b *browser, hello message) (refusal string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	device, err := h.space.DeviceByToken(hello.Device)
	switch {
	case hello.Type != "hello" || errors.Is(err, workspace.ErrNoDevice):
		return "unauthorized"
	case err != nil || h.closed:
		return "unavailable"
	case hello.Version != protocolVersion:
		return "unsupported_version"
	}
	b.device, b.domains = device, hello.Domains
	h.drop(func(other *browser) bool { return other.device.ID == device.ID })
	h.online = append(h.online, b)
	return ""
}

package mcpsafe

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/internal/cache"
)

const (
	probeInterval = time.Second
	probeTimeout  = 2 * time.Second
)

// probes keep the store's load the same however often the guard is asked how it is.
type probes struct {
	storeWorks *cache.Cache[struct{}, bool]
	pending    *cache.Cache[struct{}, int]
	storeDown  atomic.Bool
}

func newProbes() *probes {
	return &probes{storeWorks: cache.New[struct{}, bool](probeInterval), pending: cache.New[struct{}, int](countInterval)}
}

// ServeLive is a liveness check: 200 until the guard has shut down, and then 503.
// An outage does not fail it, since a restart would not help.
func (g *Guard) ServeLive(w http.ResponseWriter, _ *http.Request) {
	var failing []string
	if g.drained.Err() != nil {
		failing = append(failing, "closed")
	}
	writeHealth(w, failing)
}

// ServeReady is a readiness check: 200, or 503 with those of the words "draining",
// "store" and "audit" that apply. It is safe to expose: it gives no causes, reads
// the Store at most once a second and waits two seconds for it.
func (g *Guard) ServeReady(w http.ResponseWriter, r *http.Request) {
	if g.closing.Err() != nil {
		writeHealth(w, []string{"draining"})
		return
	}
	var failing []string
	if g.cfg.Store != nil {
		ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
		defer cancel()
		if works, _ := g.probes.storeWorks.Get(ctx, struct{}{}, g.probeStore); !works {
			failing = append(failing, "store")
		}
	}
	if g.recorder.Health() != nil {
		failing = append(failing, "audit")
	}
	writeHealth(w, failing)
}

// probeStore returns a failure as an answer, so that it is remembered too.
func (g *Guard) probeStore(ctx context.Context, _ struct{}) (works bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := g.cfg.Store.KeyByID(ctx, "readiness")
	works = err == nil || errors.Is(err, authn.ErrNoKey)
	if wasDown := g.probes.storeDown.Swap(!works); !works && !wasDown {
		g.cfg.Logger.Error("mcpsafe: not ready, since the store cannot be read", "cause", g.cfg.Redactor.Text(err.Error()))
	}
	return works, nil
}

func writeHealth(w http.ResponseWriter, failing []string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	text := "ok"
	if len(failing) > 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
		text = strings.Join(failing, " ")
	}
	_, _ = io.WriteString(w, text+"\n") // The client has gone.
}

// AuditBacklog returns how many of this process's audit entries wait to be committed.
func (g *Guard) AuditBacklog() int { return g.recorder.Backlog() }

package mcpsafe

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// There is no limit on writing, since a stream stays open.
const (
	readHeaderTimeout = 10 * time.Second
	idleTimeout       = 2 * time.Minute
	maxHeaderBytes    = 64 << 10
	lastResponseWait  = 5 * time.Second
)

// Serve is for a program with no [http.Server] of its own. It serves routes, on
// which the guard is mounted, until ctx ends or the listener fails. It then shuts
// the guard down, giving calls [HTTPConfig.DrainTimeout], and closes the listener.
// The end of ctx is no error, and calls that had to be cancelled are only logged.
//
// A client has 10 s to send up to 64 KiB of headers, and may idle for two minutes.
func (g *Guard) Serve(ctx context.Context, listener net.Listener, routes http.Handler) error {
	if listener == nil || routes == nil {
		return errors.New("mcpsafe: Serve needs a listener, and routes such as the guard itself")
	}
	server := &http.Server{
		Handler: routes, ErrorLog: slog.NewLogLogger(g.cfg.Logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: readHeaderTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
	}
	defer server.Close()
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	var failure error
	select {
	case failure = <-served:
	case <-ctx.Done():
		defer func() { <-served }() // By then the listener is closed.
	}

	// The guard goes first: the server would wait for its streams.
	ctx = context.WithoutCancel(ctx)
	draining, cancel := context.WithTimeout(ctx, g.cfg.HTTP.DrainTimeout)
	defer cancel()
	if g.drain(draining) != nil {
		g.cfg.Logger.Warn("mcpsafe: cancelled the calls that were still under way", "waited", g.cfg.HTTP.DrainTimeout)
	}
	failure = errors.Join(failure, g.release())

	answering, cancel := context.WithTimeout(ctx, lastResponseWait)
	defer cancel()
	_ = server.Shutdown(answering) // What is left then is cut off.
	return failure
}

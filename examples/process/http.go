package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/console"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	drainTimeout  = 2 * time.Second
)

func serveHTTP(ctx context.Context, guard *mcpsafe.Guard, address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w (give a free address, such as localhost:8080)", err)
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", guard)
	mux.Handle("/console/", console.New(guard, nil))
	mux.HandleFunc("/healthz", guard.ServeReady)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout}
	fmt.Fprintf(os.Stderr, "Serving MCP at http://%[1]s/mcp and the console at http://%[1]s/console/\n", listener.Addr())

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	// The guard goes first. A call that still waits for a process is cancelled, which is no failure.
	if err := guard.Shutdown(draining); !errors.Is(err, context.DeadlineExceeded) {
		return errors.Join(err, server.Close())
	}
	return server.Close()
}

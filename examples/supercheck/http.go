package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/console"
)

func serveHTTP(ctx context.Context, guard *mcpsafe.Guard, address string, stderr io.Writer) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w (give a free address, such as localhost:8080)", err)
	}
	mux := http.NewServeMux()
	mux.Handle("/mcp", guard)
	mux.Handle("/console/", console.New(guard, nil))
	mux.HandleFunc("/healthz", guard.ServeReady)
	fmt.Fprintf(stderr, "Serving MCP at http://%[1]s/mcp and the console at http://%[1]s/console/\n", listener.Addr())
	return guard.Serve(ctx, listener, mux)
}

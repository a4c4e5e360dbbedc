package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/telemetry"
)

func Example() {
	spans := tracetest.NewSpanRecorder() // A real program has an exporter here.
	reporting := telemetry.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}
	stage, err := telemetry.Stage(reporting)
	if err != nil {
		log.Fatal(err)
	}
	guard, err := mcpsafe.Protect(mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil), mcpsafe.Config{
		Policy: &mcpsafe.Policy{},
		Auth:   authn.Local(middleware.Principal{Tenant: "default", User: "ada"}),
		Audit:  []slog.Handler{slog.DiscardHandler},
		Stages: []middleware.Stage{stage},
	})
	if err != nil {
		log.Fatal(err)
	}
	stop, err := telemetry.Observe(reporting, "notes", guard)
	if err != nil {
		log.Fatal(err)
	}

	ping := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}` + "\n")
	served := guard.ServeStream(context.Background(), "", ping, new(strings.Builder))
	fmt.Println(spans.Ended()[0].Name())
	fmt.Println(served, stop(), guard.Close())
	// Output:
	// ping
	// <nil> <nil> <nil>
}

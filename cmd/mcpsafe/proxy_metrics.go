package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/telemetry"
)

const (
	maxScrapes    = 4
	scrapeTimeout = 15 * time.Second
)

type metricsFlags struct {
	Metrics string `placeholder:"ADDR" help:"Serve Prometheus metrics at /metrics here, with no authentication."`
}

// A metricsServer has an address of its own, since metrics name every tenant's tools. Nil is one that is off.
type metricsServer struct {
	reporting telemetry.Config
	server    *http.Server
	listener  net.Listener
}

// measure adds the stage that counts to cfg, and takes the address.
func (f metricsFlags) measure(ctx context.Context, cfg *mcpsafe.Config) (*metricsServer, error) {
	if f.Metrics == "" {
		return nil, nil
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	m := &metricsServer{reporting: telemetry.Config{
		TracerProvider: noop.NewTracerProvider(), MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
	}}
	stage, err := telemetry.Stage(m.reporting)
	if err != nil {
		return nil, err
	}
	cfg.Stages = append(cfg.Stages, stage)

	mux, errorLog := http.NewServeMux(), slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorLog: errorLog}))
	m.server = &http.Server{
		Handler: mux, ErrorLog: errorLog, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: scrapeTimeout, WriteTimeout: scrapeTimeout, IdleTimeout: 2 * time.Minute,
	}
	if m.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", f.Metrics); err != nil {
		return nil, fmt.Errorf("%w: give --metrics a free address of its own, such as 127.0.0.1:9464", err)
	}
	return m, nil
}

func (m *metricsServer) serve(s *session, name string, guard *mcpsafe.Guard) error {
	if m == nil {
		return nil
	}
	if _, err := telemetry.Observe(m.reporting, name, guard); err != nil {
		return err
	}
	go m.server.Serve(m.listener) //nolint:errcheck // It ends with close, and a scraper notices any other end.
	s.notef("Metrics are at http://%s/metrics", m.listener.Addr())
	return nil
}

func (m *metricsServer) close() {
	if m != nil {
		m.server.Close()
		m.listener.Close() // In case it was never served.
	}
}

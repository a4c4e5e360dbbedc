package mcpsafe_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/entitle"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// Every check is on, with limits that are counted but never reached.
const benchPolicy = `
roles: {viewer: {permissions: ["notes:view"]}}
flood: 100000000/s
classes: {read: {limit: 100000000/s}}
tools:
  searchNotes: {permission: "notes:view", module: notes, scope: {project: projectId}, sensitive: [pin]}
`

// The arguments take 200 bytes.
const benchCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"searchNotes","_meta":{` +
	`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},` +
	`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}},"arguments":` +
	`{"projectId":"apollo","limit":20,"tags":["planning","budget","review"],` +
	`"query":"the notes from last week's planning meeting that mention the budget for the next quarter, or who will go through it all"}}}`

func addBenchTool(server *mcp.Server) {
	type search struct {
		ProjectID string   `json:"projectId"`
		Query     string   `json:"query"`
		Limit     int      `json:"limit"`
		Tags      []string `json:"tags"`
	}
	mcp.AddTool(server, &mcp.Tool{Name: "searchNotes"}, func(context.Context, *mcp.CallToolRequest, search) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "found"}}}, nil, nil
	})
}

// BenchmarkRead compares an allowed read over stateless HTTP with the same call on
// the bare SDK. The two take turns, so that a noisy machine affects both. Run it
// with -cpu 1 to count the audit trail's background work in the ratio.
func BenchmarkRead(b *testing.B) {
	for _, trail := range []string{"slog", "sqlite"} {
		b.Run("audit="+trail, func(b *testing.B) {
			server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, nil)
			addBenchTool(server)
			bare := &benchSide{handler: mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})}
			guarded := guardedBenchSide(b, trail)
			for b.Loop() {
				bare.takeTurn(b)
				guarded.takeTurn(b)
			}
			calls := float64(b.N * benchTurn)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(bare.time.Microseconds())/calls, "bare-µs")
			b.ReportMetric(float64(guarded.time.Microseconds())/calls, "guarded-µs")
			b.ReportMetric(float64(guarded.time)/float64(bare.time), "x-bare")
			b.ReportMetric((float64(guarded.allocations)-float64(bare.allocations))/calls, "added-allocs")
		})
	}
}

func guardedBenchSide(b *testing.B, trail string) *benchSide {
	f := newFixture(b, nil)
	addBenchTool(f.server)
	if err := f.store.SetEntitlement(b.Context(), entitle.Entitlement{Tenant: "acme", Module: "notes", Enabled: true}); err != nil {
		b.Fatal(err)
	}
	grant := middleware.Grant{Role: "viewer", Scope: middleware.Scope{Kind: "project", ID: "apollo"}}
	token, _ := f.createKey(authn.Key{Tenant: "acme", User: "ada", Grants: []middleware.Grant{grant}})
	cfg := mcpsafe.Config{Policy: mustParse(b, benchPolicy), Store: f.store}
	if trail == "slog" {
		file, err := os.Create(filepath.Join(b.TempDir(), "audit.jsonl"))
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { file.Close() })
		cfg.Store, cfg.Auth, cfg.Entitlements = nil, authn.StoredKeys(f.store), f.store.Entitlements
		cfg.Audit = []slog.Handler{slog.NewJSONHandler(file, nil)}
	}
	guard, err := mcpsafe.Protect(f.server, cfg)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { guard.Close() })
	return &benchSide{handler: guard, token: token}
}

// benchTurn is long beside the audit trail's delay, so that little of one side's work falls in the other's turn.
const benchTurn = 2000

type benchSide struct {
	handler     http.Handler
	token       string
	time        time.Duration
	allocations uint64
}

func (s *benchSide) takeTurn(b *testing.B) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began := time.Now()
	for range benchTurn {
		if err := s.call(); err != nil {
			b.Fatal(err)
		}
	}
	s.time += time.Since(began)
	runtime.ReadMemStats(&after)
	s.allocations += after.Mallocs - before.Mallocs
}

func (s *benchSide) call() error {
	req := &http.Request{
		Method: http.MethodPost, Host: "localhost", RemoteAddr: "127.0.0.1:50000",
		Body: io.NopCloser(strings.NewReader(benchCall)), ContentLength: int64(len(benchCall)),
		Header: http.Header{
			"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Authorization": {"Bearer " + s.token},
			"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"searchNotes"},
		},
	}
	answer := benchAnswer{httptest.NewRecorder()}
	s.handler.ServeHTTP(answer, req)
	if body := answer.Body.String(); !strings.Contains(body, `"text":"found"`) {
		return fmt.Errorf("status %d: %s", answer.Code, body)
	}
	return nil
}

// A benchAnswer has deadlines, as a real server's does.
type benchAnswer struct{ *httptest.ResponseRecorder }

func (benchAnswer) SetReadDeadline(time.Time) error  { return nil }
func (benchAnswer) SetWriteDeadline(time.Time) error { return nil }

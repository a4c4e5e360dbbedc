package postgres_test

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpsafe/mcpsafe/audit"
	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// BenchmarkAudit commits a read's entry for each of so many waiting callers, among 1,000 users.
func BenchmarkAudit(b *testing.B) {
	for _, load := range [][2]int{{1, 1}, {1, 64}, {1, 1024}, {3, 3072}} {
		b.Run(fmt.Sprintf("replicas=%d/callers=%d", load[0], load[1]), func(b *testing.B) {
			name := newSchema()
			recorders := make([]*audit.Recorder, load[0])
			for i := range recorders {
				var err error
				recorders[i], err = audit.NewRecorder(b.Context(), audit.Config{Server: "notes", Store: open(b, serverURL(b), name)})
				must(b, err)
				defer recorders[i].Close(b.Context())
			}
			var callers sync.WaitGroup
			var taken atomic.Int64
			b.ResetTimer()
			for i := range load[1] {
				callers.Go(func() {
					for n := taken.Add(1); n <= int64(b.N); n = taken.Add(1) {
						if err := recorders[i%len(recorders)].Record(b.Context(), sampleEntry(n)); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			callers.Wait()
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "entries/s")
			size := ask[float64](b, newPool(b, serverURL(b)), `SELECT pg_total_relation_size('`+name+`.audit_entries')::float8`)
			b.ReportMetric(size/float64(b.N), "stored-B/entry")
		})
	}
}

func sampleEntry(n int64) audit.Entry {
	return audit.Entry{
		Tenant: fmt.Sprint("tenant", n%50), User: fmt.Sprint("user", n%1000), Key: fmt.Sprint("key_", n%1000),
		Method: "tools/call", Name: "listNotes", Class: "read", Module: "core", Risk: middleware.RiskLow,
		Transport: "http", Remote: "192.0.2.7", Client: "agent/1.0", Arguments: json.RawMessage(`{"projectId":"apollo","limit":20}`),
	}
}

func BenchmarkKeyByHash(b *testing.B) {
	store := open(b, serverURL(b), newSchema())
	key := authn.Key{ID: "key_a", Tenant: "acme", User: "ada", Hash: sha256.Sum256([]byte(rand.Text()))}
	must(b, store.AddKey(b.Context(), key))
	b.SetParallelism(8)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := store.KeyByHash(b.Context(), key.Hash); err != nil {
				b.Error(err)
			}
		}
	})
}

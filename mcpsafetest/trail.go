package mcpsafetest

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsafe/mcpsafe/middleware"
)

// A trail is the twin's audit trail and log, since they were last taken.
type trail struct {
	mu      sync.Mutex
	entries []entry
	log     strings.Builder
	broken  bool
}

// An entry holds an audit entry's fields as text.
type entry map[string]string

func (*trail) Enabled(context.Context, slog.Level) bool { return true }
func (tr *trail) WithAttrs([]slog.Attr) slog.Handler    { return tr }
func (tr *trail) WithGroup(string) slog.Handler         { return tr }

func (tr *trail) Handle(_ context.Context, record slog.Record) error {
	e := entry{}
	for attr := range record.Attrs {
		if document, ok := attr.Value.Any().(json.RawMessage); ok {
			e[attr.Key] = string(document)
		} else {
			e[attr.Key] = attr.Value.String()
		}
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.broken {
		return errors.New("an outage that mcpsafetest staged")
	}
	tr.entries = append(tr.entries, e)
	return nil
}

func (tr *trail) Write(line []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.log.Write(line)
}

func (tr *trail) setBroken(broken bool) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.broken = broken
}

func (tr *trail) has(call string, outcome middleware.Outcome) bool {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.ContainsFunc(tr.entries, func(e entry) bool { return e["call"] == call && e["outcome"] == string(outcome) })
}

func (tr *trail) take() (entries []entry, log string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	entries, log = tr.entries, tr.log.String()
	tr.entries = nil
	tr.log.Reset()
	return entries, log
}

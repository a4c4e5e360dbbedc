package audit

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	slogmulti "github.com/samber/slog-multi"
)

// mirrorSize is how far an extra handler may fall behind before it loses entries.
const mirrorSize = 4096

var errMirrorBehind = errors.New("the handler is too slow")

// A mirror feeds one extra handler from its own goroutine.
type mirror struct {
	position int // in Config.Handlers
	handler  slog.Handler
	records  chan slog.Record
	done     chan struct{}

	unsent   atomic.Int64 // queued, or with the handler
	lost     atomic.Int64
	cause    atomic.Pointer[error] // of the latest loss
	reported int64
}

func newMirror(position int, handler slog.Handler) *mirror {
	return &mirror{position: position, handler: handler, records: make(chan slog.Record, mirrorSize), done: make(chan struct{})}
}

// fanOut returns a handler that offers each record to every mirror, and never waits or fails.
func fanOut(mirrors []*mirror) slog.Handler {
	inlets := make([]slog.Handler, len(mirrors))
	for i, m := range mirrors {
		inlets[i] = slogmulti.NewHandleInlineHandler(m.offer)
	}
	return slogmulti.Fanout(inlets...)
}

func (m *mirror) offer(_ context.Context, _ []string, _ []slog.Attr, record slog.Record) error {
	m.unsent.Add(1)
	select {
	case m.records <- record:
	default:
		m.finish(errMirrorBehind)
	}
	return nil
}

// run returns when closing is closed and nothing is queued, or when ctx ends.
func (m *mirror) run(ctx context.Context, closing <-chan struct{}) {
	defer close(m.done)
	for ctx.Err() == nil {
		select {
		case record := <-m.records:
			m.finish(m.deliver(ctx, record))
		case <-closing:
			if len(m.records) == 0 {
				return
			}
		}
	}
}

func (m *mirror) deliver(ctx context.Context, record slog.Record) (err error) {
	defer recoverAsError(&err)
	if !m.handler.Enabled(ctx, record.Level) {
		return nil
	}
	return m.handler.Handle(ctx, record)
}

func (m *mirror) finish(err error) {
	if err != nil {
		cause := err // Only a loss allocates.
		m.cause.Store(&cause)
		m.lost.Add(1)
	}
	m.unsent.Add(-1)
}

// reportLosses logs what the mirrors lost since it last did. In the end, what they still hold is lost too.
func (r *Recorder) reportLosses(end bool) {
	for _, m := range r.mirrors {
		total, cause := m.lost.Load(), errMirrorBehind
		if end {
			total += m.unsent.Load()
		}
		if total <= m.reported {
			continue
		}
		if latest := m.cause.Load(); latest != nil {
			cause = *latest
		}
		r.log.Warn("audit: an extra handler lost entries", "handler", m.position, "lost", total-m.reported, "total", total,
			"error", boundText(r.redactor.Text(cause.Error()), maxError))
		m.reported = total
	}
}

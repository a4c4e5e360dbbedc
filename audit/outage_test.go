package audit_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/audit"
	"github.com/mcpsafe/mcpsafe/middleware"
)

const queueSize = 4096

// A rig is a recorder on a memoryStore, under synctest's clock.
type rig struct {
	*audit.Recorder
	store *memoryStore
	log   *buffer
}

func withRig(t *testing.T, cfg audit.Config, test func(*testing.T, rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := rig{store: new(memoryStore), log: new(buffer)}
		cfg.Store, cfg.Logger = r.store, slog.New(slog.NewJSONHandler(r.log, nil))
		r.Recorder = newRecorder(t, cfg)
		test(t, r)
	})
}

// pass lets time go by, and everything that it sets off finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r rig) finish(t *testing.T, class middleware.Class) error {
	call := newCall(class)
	call.Ran = true
	return r.Stage().Done(t.Context(), call, success, nil)
}

func (r rig) fillQueue(t *testing.T) {
	t.Helper()
	for r.Backlog() < queueSize {
		must(t, r.finish(t, middleware.Read))
	}
}

func TestNoRecordNoWrite(t *testing.T) {
	withRig(t, audit.Config{}, func(t *testing.T, r rig) {
		for _, class := range []middleware.Class{middleware.Unknown, middleware.Execute, middleware.Create, middleware.Update, middleware.Delete} {
			before, start := r.store.requests(middleware.OutcomeStarted), time.Now()
			_, err := r.Stage().Wrap(t.Context(), newCall(class), func(context.Context) (mcp.Result, error) {
				if r.store.requests(middleware.OutcomeStarted) != before+1 || time.Since(start) > 0 {
					t.Errorf("class %v: the handler ran before its entry was committed, or late", class)
				}
				return success, nil
			})
			must(t, err)
		}

		r.store.setFault(down)
		wantRefused(t, r.Recorder, middleware.Create)
		wantRefused(t, r.Recorder, middleware.Read)
		if err := r.Health(); err == nil || !strings.Contains(err.Error(), errDown.Error()) {
			t.Errorf("Health returned %v", err)
		}

		pass(time.Minute)
		r.store.setFault(nil)
		pass(time.Second)
		must(t, r.Health())
		if denied := r.store.requests(middleware.OutcomeDenied); denied != 2 || r.Backlog() != 0 {
			t.Errorf("%d refusals are recorded and %d entries wait, want 2 and 0", denied, r.Backlog())
		}
		wantServed(t, r.Recorder, middleware.Create)
		if log := r.log.String(); strings.Count(log, "\n") != 2 {
			t.Errorf("want one line for the outage and one for its end, got %s", log)
		}
	})
}

func TestAHungStoreCountsAsFailed(t *testing.T) {
	withRig(t, audit.Config{}, func(t *testing.T, r rig) {
		thaw := make(chan struct{})
		r.store.setFault(func(context.Context, []audit.Row) error { <-thaw; return nil })
		start := time.Now()
		wantRefused(t, r.Recorder, middleware.Create)
		synctest.Wait()
		wantRefused(t, r.Recorder, middleware.Read)
		wantRefused(t, r.Recorder, middleware.Create)
		if waited := time.Since(start); waited != 5*time.Second {
			t.Errorf("three refusals took %v, want 5s for the first and none for the others", waited)
		}
		close(thaw)
		pass(time.Second)
		if started := r.store.requests(middleware.OutcomeStarted); started != 1 {
			t.Errorf("the late commit is there %d times", started)
		}
		wantServed(t, r.Recorder, middleware.Create)
	})
}

func TestWritersShareACommit(t *testing.T) {
	withRig(t, audit.Config{}, func(t *testing.T, r rig) {
		r.store.setFault(func(context.Context, []audit.Row) error { time.Sleep(time.Millisecond); return nil })
		var clients sync.WaitGroup
		for range 64 {
			clients.Go(func() { must(t, r.Record(t.Context(), audit.Entry{})) })
		}
		clients.Wait()
		if len(r.store.all()) != 64 || r.store.batches > 2 {
			t.Errorf("%d entries took %d commits, want 64 in 2 at most", len(r.store.all()), r.store.batches)
		}
	})
}

func TestABusyWriterDoesNotLinger(t *testing.T) {
	withRig(t, audit.Config{}, func(t *testing.T, r rig) {
		r.store.setFault(func(context.Context, []audit.Row) error { time.Sleep(time.Microsecond); return nil })
		start := time.Now()
		for range 5 * queueSize {
			must(t, r.finish(t, middleware.Read))
		}
		if waited := time.Since(start); waited > time.Millisecond {
			t.Errorf("reads waited %v for an idle store", waited)
		}
	})
}

func TestACommitInDoubtIsNotRepeated(t *testing.T) {
	withRig(t, audit.Config{}, func(t *testing.T, r rig) {
		r.store.setFault(func(context.Context, []audit.Row) error { return errLostAnswer })
		for range 10 {
			must(t, r.finish(t, middleware.Read))
		}
		pass(time.Second)
		r.store.setFault(nil)
		pass(time.Second)
		if got := len(r.store.all()); got != 10 || r.Health() != nil {
			t.Errorf("got %d entries, want 10; health: %v", got, r.Health())
		}
	})
}

func TestAFailedCommitIsRepeatedAfterAnotherProcessWrote(t *testing.T) {
	withRig(t, audit.Config{}, func(t *testing.T, r rig) {
		other := newRecorder(t, audit.Config{Store: r.store})
		r.store.setFault(func(ctx context.Context, _ []audit.Row) error {
			r.store.setFault(nil)
			return errors.Join(errDown, other.Record(ctx, audit.Entry{Outcome: middleware.OutcomePending}))
		})
		must(t, r.finish(t, middleware.Read))
		pass(time.Second)
		if got := r.store.requests(middleware.OutcomeSuccess); got != 1 {
			t.Errorf("the entry is there %d times", got)
		}
	})
}

func TestOneBadEntryDoesNotBlockTheTrail(t *testing.T) {
	withRig(t, audit.Config{}, func(t *testing.T, r rig) {
		r.store.setFault(func(_ context.Context, rows []audit.Row) error {
			if slices.ContainsFunc(rows, func(row audit.Row) bool { return row.Name == "indigestible" }) {
				panic("cannot store this")
			}
			return nil
		})
		for i := range 100 {
			call := newCall(middleware.Read)
			if i == 37 {
				call.ID, call.Name = "bad", "indigestible"
			}
			must(t, r.Stage().Done(t.Context(), call, success, nil))
		}
		pass(time.Second)
		rows := r.store.all()
		if len(rows) != 100 || rows[37].Method != "audit/refused" || rows[37].Call != "bad" || rows[37].User == "" {
			t.Fatalf("got %d entries, want 100 with a note in place of the bad one", len(rows))
		}
		if !strings.Contains(r.log.String(), `"name":"indigestible"`) {
			t.Errorf("the bad entry is not in the log: %s", r.log)
		}
		wantServed(t, r.Recorder, middleware.Create)
	})
}

func TestAFullQueuePushesBackAndLosesNothing(t *testing.T) {
	withRig(t, audit.Config{}, func(t *testing.T, r rig) {
		r.store.setFault(func(context.Context, []audit.Row) error { time.Sleep(3 * time.Second); return nil })
		r.fillQueue(t)

		start := time.Now()
		if err := r.finish(t, middleware.Read); middleware.AsDenial(err) == nil || time.Since(start) != 2*time.Second {
			t.Errorf("a read got %v after %v, want its result withheld after 2s", err, time.Since(start))
		}
		if err := r.finish(t, middleware.Create); err != nil || time.Since(start) != 2*time.Second {
			t.Errorf("a write that ran waited for room, or got %v", err)
		}
		must(t, r.finish(t, middleware.Read)) // There is room a second later.

		must(t, r.Close(t.Context()))
		if ok, withheld := r.store.requests(middleware.OutcomeSuccess), r.store.requests(middleware.OutcomeError); ok != queueSize+2 || withheld != 1 {
			t.Errorf("%d successes and %d withheld reads are recorded", ok, withheld)
		}
	})
}

func TestRefusalsInAnOutageNeitherWaitNorVanish(t *testing.T) {
	withRig(t, audit.Config{}, func(t *testing.T, r rig) {
		r.store.setFault(down)
		const refusals = 2 * queueSize
		start := time.Now()
		wantRefused(t, r.Recorder, middleware.Create)
		for range refusals - 1 {
			wantRefused(t, r.Recorder, middleware.Read)
		}
		if waited := time.Since(start); waited > 0 {
			t.Errorf("the refusals waited for %v", waited)
		}
		if pass(time.Minute); r.Backlog() > queueSize {
			t.Errorf("%d entries are queued", r.Backlog())
		}
		r.store.setFault(nil)
		pass(2 * time.Second)
		if got := r.store.requests(middleware.OutcomeDenied); got != refusals {
			t.Errorf("%d of %d refusals are recorded", got, refusals)
		}
	})
}

func TestCloseFlushesAndThenRefuses(t *testing.T) {
	withRig(t, audit.Config{}, func(t *testing.T, r rig) {
		wantServed(t, r.Recorder, middleware.Read)
		must(t, errors.Join(r.Close(t.Context()), r.Close(t.Context())))
		if got := len(r.store.all()); got != 1 {
			t.Errorf("got %d entries, want 1", got)
		}
		wantRefused(t, r.Recorder, middleware.Read)
		must(t, r.finish(t, middleware.Create))
		if r.finish(t, middleware.Read) == nil || r.Record(t.Context(), audit.Entry{}) == nil {
			t.Error("a closed recorder took an entry")
		}
		if got := strings.Count(r.log.String(), "may be missing"); got != 3 {
			t.Errorf("%d of the 3 late calls are in the log", got)
		}
	})
}

func TestCloseLogsWhatItCannotWrite(t *testing.T) {
	withRig(t, audit.Config{}, func(t *testing.T, r rig) {
		r.store.setFault(func(context.Context, []audit.Row) error {
			return errors.New("cannot reach postgres://app:hunter2pass@db/trail")
		})
		must(t, r.finish(t, middleware.Create))
		err := r.Close(t.Context())
		if err == nil || !strings.Contains(err.Error(), "1 entries") || !strings.Contains(r.log.String(), `"call":"call1"`) {
			t.Errorf("Close returned %v and logged %s", err, r.log)
		}
		if strings.Contains(fmt.Sprint(err, r.log), "hunter2pass") {
			t.Error("the store's password was shown")
		}
	})
}

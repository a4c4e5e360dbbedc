package ratelimit

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/gen"
	"github.com/leanovate/gopter/prop"

	"github.com/mcpsafe/mcpsafe/middleware"
)

func perMinute(user string, calls int) []Window {
	return []Window{{User: user, Rate: middleware.Rate{Calls: calls, Period: time.Minute}}}
}

func waitOf(t *testing.T, m *Memory, windows []Window) time.Duration {
	t.Helper()
	_, wait, err := m.Take(t.Context(), windows)
	if err != nil {
		t.Error(err)
	}
	return wait
}

// modelWait steps through time until the window has room.
func modelWait(admitted []time.Time, rate middleware.Rate) (wait time.Duration) {
	for ; ; wait += time.Second {
		inWindow := 0
		for _, at := range admitted {
			if time.Since(at)+wait < rate.Period {
				inWindow++
			}
		}
		if inWindow < rate.Calls {
			return wait
		}
	}
}

func agreesWithModel(t *testing.T, random *rand.Rand) bool {
	var m Memory
	admitted := map[string][]time.Time{}
	for range 150 {
		time.Sleep(time.Duration(max(0, random.IntN(7)-3)) * time.Second)
		var windows []Window
		var want time.Duration
		for _, n := range random.Perm(4)[:1+random.IntN(3)] {
			// A count's limit may change from call to call, as with a change of plan.
			w := Window{Name: strconv.Itoa(n), Rate: middleware.Rate{Calls: 1 + n + random.IntN(2), Period: time.Duration(2+4*n) * time.Second}}
			windows, want = append(windows, w), max(want, modelWait(admitted[w.Name], w.Rate))
		}
		full, wait, err := m.Take(t.Context(), windows)
		if err != nil || wait != want || modelWait(admitted[windows[full].Name], windows[full].Rate) != want {
			return false
		}
		for _, w := range windows {
			if wait == 0 {
				admitted[w.Name] = append(admitted[w.Name], time.Now())
			}
		}
	}
	return true
}

func TestWindowsAreExactAndTheWaitIsTrue(t *testing.T) {
	properties := gopter.NewProperties(gopter.DefaultTestParametersWithSeed(6))
	properties.Property("a call is counted in all its windows, or waits for the fullest", prop.ForAll(func(seed uint64) (agrees bool) {
		synctest.Test(t, func(t *testing.T) { agrees = agreesWithModel(t, rand.New(rand.NewPCG(seed, 0))) })
		return agrees
	}, gen.UInt64()))
	properties.TestingRun(t)
}

func TestConcurrentCallsGetExactlyTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Memory
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for i := range 16 {
			callers.Go(func() {
				for j := range 100 {
					windows := append(perMinute(strconv.Itoa((i+j)%2), 500), perMinute(strconv.Itoa((i+j+1)%2), 500)...)
					if waitOf(t, &m, append(windows, windows[0])) == 0 {
						admitted.Add(1)
					}
				}
			})
		}
		callers.Wait()
		if admitted.Load() != 500 {
			t.Errorf("admitted %d, want 500", admitted.Load())
		}
	})
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAHundredThousandCallersNeitherResetALimitNorStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Memory
		before := heapInUse()
		waitOf(t, &m, perMinute("first", 1))
		for i := range 100_000 {
			if waitOf(t, &m, perMinute(strconv.Itoa(i), 1)) != 0 {
				t.Fatalf("caller %d was refused", i)
			}
		}
		if grown := heapInUse() - before; grown > 20<<20 {
			t.Errorf("they take %d bytes", grown)
		}
		if wait := waitOf(t, &m, perMinute("first", 1)); wait != time.Minute {
			t.Errorf("the first caller waits %v", wait)
		}
		time.Sleep(time.Minute)
		for i := range 3000 {
			waitOf(t, &m, perMinute("later"+strconv.Itoa(i), 1))
		}
		if grown := heapInUse() - before; grown > 2<<20 || m.stamps.Load() != 3000 {
			t.Errorf("a window later, %d bytes and %d times are held", grown, m.stamps.Load())
		}
	})
}

func TestAFullLimiterRefusesAndKeepsItsCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Memory
		waitOf(t, &m, perMinute("first", 1))
		m.stamps.Store(maxStamps)
		if _, _, err := m.Take(t.Context(), perMinute("second", 1)); !errors.Is(err, errFull) || waitOf(t, &m, perMinute("first", 1)) == 0 {
			t.Errorf("got %v, or the first caller's count was lost", err)
		}
	})
}

func TestALimitOfNoCallsAdmitsNone(t *testing.T) {
	if _, _, err := new(Memory).Take(t.Context(), perMinute("ann", 0)); err == nil {
		t.Error("the call was counted")
	}
}

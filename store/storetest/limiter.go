package storetest

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/ratelimit"
)

// Limiter tests a [ratelimit.Limiter], whose clock must keep pace with this process's.
func Limiter(t *testing.T, open func(*testing.T) ratelimit.Limiter) {
	for name, test := range map[string]func(*testing.T, ratelimit.Limiter){
		"RacersGetExactlyTheLimit":  limiterAdmitsExactlyTheLimit,
		"CountsInAllWindowsOrNone":  limiterCountsInAllOrNone,
		"NamesTheLongestWait":       limiterNamesTheLongestWait,
		"KeepsCountsApart":          limiterKeepsCountsApart,
		"ALimitChangeKeepsTheCount": limiterKeepsItsCountWhenALimitChanges,
		"NoWindowHoldsMore":         limiterSlidesItsWindows,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func hourly(name string, calls int) ratelimit.Window {
	return ratelimit.Window{Server: "notes", Tenant: "acme", User: "ada", Key: "k", Name: name, Rate: middleware.Rate{Calls: calls, Period: time.Hour}}
}

// wantTakes makes a call for each character of want: "+" is admitted, and a digit is the index of the full window.
func wantTakes(t *testing.T, limiter ratelimit.Limiter, want string, windows ...ratelimit.Window) (wait time.Duration) {
	t.Helper()
	var got []byte
	for range want {
		full, left, err := limiter.Take(t.Context(), windows)
		if err != nil {
			t.Fatal(err)
		}
		if wait = left; wait == 0 {
			got = append(got, '+')
		} else {
			got = fmt.Append(got, full)
		}
	}
	if string(got) != want {
		t.Errorf("calls in %+v went %q, want %q", windows, got, want)
	}
	return wait
}

func limiterAdmitsExactlyTheLimit(t *testing.T, limiter ratelimit.Limiter) {
	shared := ratelimit.Window{Server: "notes", Name: "tool:search", Rate: middleware.Rate{Calls: 50, Period: time.Hour}}
	var racers sync.WaitGroup
	var admitted atomic.Int32
	for i := range 16 {
		own := hourly("group:read", 1000)
		own.Tenant = fmt.Sprint(i)
		// A shared window is the same one with any companions, and with none.
		windows := [][]ratelimit.Window{{own, shared}, {shared, own}, {shared}}[i%3]
		racers.Go(func() {
			for range 12 {
				if _, wait, err := limiter.Take(t.Context(), windows); err != nil {
					t.Error(err)
				} else if wait == 0 {
					admitted.Add(1)
				}
			}
		})
	}
	if racers.Wait(); admitted.Load() != 50 {
		t.Errorf("%d calls were admitted, want 50", admitted.Load())
	}
}

func limiterCountsInAllOrNone(t *testing.T, limiter ratelimit.Limiter) {
	wantTakes(t, limiter, "++111", hourly("before", 3), hourly("tight", 2), hourly("after", 4))
	wantTakes(t, limiter, "+0", hourly("before", 3))
	wantTakes(t, limiter, "++0", hourly("after", 4))
	wantTakes(t, limiter, "++")
}

func limiterNamesTheLongestWait(t *testing.T, limiter ratelimit.Limiter) {
	daily := hourly("b", 1)
	daily.Rate.Period = 24 * time.Hour
	began := time.Now()
	wait := wantTakes(t, limiter, "+1", hourly("a", 1), daily, hourly("c", 1))
	if wait > daily.Rate.Period || wait < daily.Rate.Period-time.Since(began)-clockSlack {
		t.Errorf("the wait is %s, want just under a day", wait)
	}
}

func limiterKeepsCountsApart(t *testing.T, limiter ratelimit.Limiter) {
	for _, change := range []func(*ratelimit.Window){
		func(*ratelimit.Window) {},
		func(w *ratelimit.Window) { w.Server = "mail" },
		func(w *ratelimit.Window) { w.Tenant = "Acme" },
		func(w *ratelimit.Window) { w.User = "bob" },
		func(w *ratelimit.Window) { w.Key = "" },
		func(w *ratelimit.Window) { w.Name = "{}\x00\xff" + awkwardText },
		func(w *ratelimit.Window) { w.Rate.Period *= 2 },
		func(w *ratelimit.Window) { w.Tenant, w.User = "acmea", "da" },
		func(w *ratelimit.Window) { w.Tenant, w.User = "a:b", "c" },
		func(w *ratelimit.Window) { w.Tenant, w.User = "a", "b:c" },
	} {
		w := hourly("a", 1)
		change(&w)
		wantTakes(t, limiter, "+0", w)
	}
}

func limiterKeepsItsCountWhenALimitChanges(t *testing.T, limiter ratelimit.Limiter) {
	wantTakes(t, limiter, "++1", hourly("a", 5), hourly("a", 2))
	wantTakes(t, limiter, "0", hourly("a", 1))
	wantTakes(t, limiter, "+0", hourly("a", 3))
}

// clockSlack allows for a limiter that keeps time in milliseconds.
const clockSlack = 2 * time.Millisecond

// limiterSlidesItsWindows checks only what no delay can make false.
func limiterSlidesItsWindows(t *testing.T, limiter ratelimit.Limiter) {
	w := hourly("a", 3)
	w.Rate.Period = 100 * time.Millisecond
	var asked []time.Time // of the admitted calls
	for waited := false; len(asked) < 12; {
		began := time.Now()
		_, wait, err := limiter.Take(t.Context(), []ratelimit.Window{w})
		switch {
		case err != nil || wait < 0 || wait > w.Rate.Period:
			t.Fatalf("got a wait of %s, %v", wait, err)
		case wait > 0 && waited:
			t.Fatalf("after waiting as told, the wait is another %s", wait)
		case wait > 0:
			time.Sleep(wait + clockSlack)
			waited = true
			continue
		}
		if first := len(asked) - w.Rate.Calls; first >= 0 && time.Since(asked[first]) < w.Rate.Period-clockSlack {
			t.Fatalf("four calls were admitted within %s, at %v", time.Since(asked[first]), w.Rate)
		}
		if asked, waited = append(asked, began), false; len(asked) == 1 {
			// A window that began with the first call would end with two others still in this one.
			time.Sleep(w.Rate.Period / 2)
		}
	}
}

package procmgr

import (
	"fmt"
	"time"
)

// A quota counts live processes and recent launches.
type quota struct {
	most, mostPerOwner int
	running            int
	byOwner            map[string]int
	windows            []window
}

type window struct {
	Rate
	count  int
	recent []time.Time // empty for a rate with no window
}

func newQuota(cfg Config) quota {
	q := quota{most: cfg.MaxRunning, mostPerOwner: cfg.MaxRunningPerOwner, byOwner: map[string]int{}}
	for _, rate := range cfg.LaunchRates {
		q.windows = append(q.windows, window{Rate: rate})
	}
	return q
}

// take counts a launch everywhere, or nowhere.
func (q *quota) take(owner string) error {
	const remedy = "end one, or wait for one to finish"
	if q.byOwner[owner] >= q.mostPerOwner {
		return fail(ErrTooMany, remedy, "the limit of %d concurrent processes has been reached", q.mostPerOwner)
	} else if q.running >= q.most {
		return fail(ErrTooMany, remedy, "the limit of %d concurrent processes has been reached", q.most)
	}
	now := time.Now()
	for i := range q.windows {
		if err := q.windows[i].check(now); err != nil {
			return err
		}
	}
	for i := range q.windows {
		w := &q.windows[i]
		if w.count++; w.Window > 0 {
			w.recent = append(w.recent, now)
		}
	}
	q.running++
	q.byOwner[owner]++
	return nil
}

func (w *window) check(now time.Time) error {
	for len(w.recent) > 0 && now.Sub(w.recent[0]) >= w.Window {
		w.recent, w.count = w.recent[1:], w.count-1
	}
	switch {
	case w.count < w.Launches:
		return nil
	case w.Window == 0:
		return fail(ErrTooFrequent, "have the operator restart", "all %d launches have been used", w.Launches)
	}
	wait := (w.Window - now.Sub(w.recent[0]) + time.Second - 1).Truncate(time.Second)
	return fail(ErrTooFrequent, fmt.Sprintf("try again in %v", wait), "the rate limit of %d launches in %v has been reached", w.Launches, w.Window)
}

func (q *quota) release(owner string) {
	q.running--
	if q.byOwner[owner]--; q.byOwner[owner] == 0 {
		delete(q.byOwner, owner)
	}
}

package procmgr

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLaunchWindowSlides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQuota(Config{MaxRunning: 9, MaxRunningPerOwner: 9, LaunchRates: []Rate{{2, time.Minute}}})
		first := q.take("")
		time.Sleep(40 * time.Second)
		second, early := q.take(""), q.take("")
		time.Sleep(20 * time.Second)
		third, tooMany := q.take(""), q.take("")
		if errors.Join(first, second, third) != nil || early == nil || !strings.Contains(early.Error(), "in 20s") || !errors.Is(tooMany, ErrTooFrequent) {
			t.Error(first, second, early, third, tooMany)
		}
	})
}

func TestBackoffDoublesUpToAMinute(t *testing.T) {
	for retries, want := range map[int]time.Duration{0: time.Second, 3: 8 * time.Second, 6: time.Minute, 1000: time.Minute} {
		if got := (&Restart{Backoff: time.Second}).wait(retries); got != want {
			t.Errorf("after %d: %v", retries, got)
		}
	}
}

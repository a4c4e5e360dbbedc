package approval

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	notifiers         = 4
	maxWaitingNotices = 1000
	noticeTimeout     = 10 * time.Second
	noticeRetryFor    = 5 * time.Minute

	unannounced = "nobody was told of a held call; it is in the queue"
)

func (r *Runner) announce(request Request) {
	if r.cfg.Notify == nil {
		return
	}
	request.Scopes = nil
	select {
	case r.notices <- request:
	default:
		r.warn(unannounced, request.ID, errors.New("too many notices are waiting to be sent"))
	}
}

func (r *Runner) deliverNotices() {
	for r.life.Err() == nil {
		select {
		case request := <-r.notices:
			r.deliver(r.life, request)
		case <-r.life.Done():
		}
	}
	// A short-lived stdio server would otherwise never announce its last call.
	last, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for {
		select {
		case request := <-r.notices:
			if last.Err() == nil {
				r.deliver(last, request)
			} else {
				r.warn(unannounced, request.ID, errors.New("the server stopped"))
			}
		default:
			return
		}
	}
}

func (r *Runner) deliver(ctx context.Context, request Request) {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		try, cancel := context.WithTimeout(context.WithoutCancel(ctx), noticeTimeout)
		defer cancel()
		// When the runner stops, a try under way gets one more second.
		defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
		return struct{}{}, guarded(func() error { return r.cfg.Notify(try, request) })
	}, backoff.WithMaxElapsedTime(noticeRetryFor))
	if err != nil {
		r.warn(unannounced, request.ID, err)
	}
}

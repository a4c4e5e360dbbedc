package lazydeadline_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/gen"
	"github.com/leanovate/gopter/prop"

	"github.com/mcpsafe/mcpsafe/internal/lazydeadline"
)

const (
	wait = iota
	cancelIt
	cancelParent
	look
	deriveChild
	steps
)

type key struct{}

var errParent = errors.New("the parent's cause")

type maker func(context.Context, time.Duration) (context.Context, context.CancelFunc)

func lazy(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx := lazydeadline.After(parent, timeout)
	return ctx, ctx.Cancel
}

// observe plays a script and returns what could be seen of the context and its children.
func observe(t *testing.T, create maker, script []int, parentTimeout time.Duration) (seen []string) {
	synctest.Test(t, func(*testing.T) {
		root, stop := context.WithTimeout(context.WithValue(context.Background(), key{}, "value"), parentTimeout)
		defer stop()
		parent, stopParent := context.WithCancelCause(root)
		defer stopParent(nil)
		ctx, cancel := create(parent, 2500*time.Millisecond)
		defer cancel()
		watched, reasons := []context.Context{ctx}, 0
		for _, step := range append(script, look) {
			switch step {
			case wait:
				time.Sleep(time.Second)
			case cancelIt:
				cancel()
			case cancelParent:
				stopParent(errParent)
			case deriveChild:
				child, stopChild := context.WithCancel(ctx)
				defer stopChild()
				watched = append(watched, child)
			}
			synctest.Wait()
			if step != look {
				reasons |= 1 << step
				continue
			}
			for _, c := range watched {
				deadline, _ := c.Deadline()
				ended := false
				select {
				case <-c.Done():
					ended = true
				default:
				}
				seen = append(seen, fmt.Sprint(ended, c.Err() != nil, time.Until(deadline), c.Value(key{})))
				if ends := reasons &^ (1 << deriveChild); ends&(ends-1) == 0 && parentTimeout > time.Minute {
					seen = append(seen, fmt.Sprint(c.Err(), context.Cause(c)))
				}
			}
		}
	})
	return seen
}

func TestAgreesWithTheStandardContext(t *testing.T) {
	parameters := gopter.DefaultTestParametersWithSeed(1)
	parameters.MaxSize, parameters.MinSuccessfulTests = 9, 2000
	properties := gopter.NewProperties(parameters)
	properties.Property("the same is seen of both", prop.ForAll(func(script []int, parentTimeout time.Duration) bool {
		return slices.Equal(observe(t, lazy, script, parentTimeout), observe(t, context.WithTimeout, script, parentTimeout))
	}, gen.SliceOf(gen.IntRange(0, steps-1)), gen.OneConstOf(1500*time.Millisecond, time.Hour)))
	properties.TestingRun(t)
}

package ratelimit

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/middleware"
)

var once = middleware.Rate{Calls: 1, Period: time.Hour}

func limitedCall(limits ...middleware.Limit) middleware.Call {
	return middleware.Call{
		Caller: middleware.Principal{Tenant: "acme", User: "ann", Key: "k"},
		Kind:   middleware.KindTool, Target: "search", Rule: &middleware.Rule{Limits: limits},
	}
}

func denialOf(t *testing.T, cfg Config, call middleware.Call) *middleware.Denial {
	ran := false
	_, err := Stage(cfg).Wrap(t.Context(), call, func(context.Context) (mcp.Result, error) {
		ran = true
		return &mcp.CallToolResult{}, nil
	})
	if ran != (err == nil) {
		t.Errorf("ran %v with %v", ran, err)
	}
	return middleware.AsDenial(err)
}

func TestWhoSharesALimit(t *testing.T) {
	// Each change is further from the first call than the one before.
	changes := []func(*Config, *middleware.Call){
		func(*Config, *middleware.Call) {},
		func(_ *Config, c *middleware.Call) { c.Caller.Key = "other" },
		func(_ *Config, c *middleware.Call) { c.Caller.User = "other" },
		func(_ *Config, c *middleware.Call) { c.Caller.Tenant = "other" },
		func(_ *Config, c *middleware.Call) { c.Target = "other" },
		func(_ *Config, c *middleware.Call) { c.Kind = middleware.KindPrompt },
		func(cfg *Config, _ *middleware.Call) { cfg.Server = "other" },
	}
	for limit, reach := range map[middleware.Limit]int{
		{Rate: once}: 0, {Rate: once, Per: middleware.PerKey}: 0, {Rate: once, Per: middleware.PerUser}: 1, {Rate: once, Per: middleware.PerTenant}: 2,
		{Rate: once, Per: middleware.PerServer}: 3, {Rate: once, Per: middleware.PerServer, Group: "read"}: 5,
	} {
		for i, change := range changes {
			cfg, call := Config{Limiter: new(Memory)}, limitedCall(limit)
			first := denialOf(t, cfg, call)
			change(&cfg, &call)
			if second := denialOf(t, cfg, call); first != nil || (second != nil) != (i <= reach) {
				t.Errorf("%+v, change %d: %v, then %v", limit, i, first, second)
			}
		}
	}
}

func TestADenialNamesTheLimitThatBindsAndLaterRoundsAreFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := Config{Limiter: new(Memory)}
		call := limitedCall(middleware.Limit{Rate: middleware.Rate{Calls: 1, Period: time.Minute}}, middleware.Limit{Rate: once, Group: "read"})
		_ = denialOf(t, cfg, call)
		time.Sleep(30 * time.Second)
		const want = "search is limited to 1 call an hour. Try again in 60 min. All read calls share this limit."
		if denial := denialOf(t, cfg, call); denial == nil || denial.Message != want || denial.RetryAfter != time.Hour-30*time.Second {
			t.Errorf("got %+v", denial)
		}
		call.Continued = true
		if denial := denialOf(t, cfg, call); denial != nil {
			t.Errorf("a later round: %v", denial)
		}
	})
}

type hungLimiter struct{}

func (hungLimiter) Take(ctx context.Context, _ []Window) (int, time.Duration, error) {
	<-ctx.Done()
	return 0, 0, ctx.Err()
}

func TestACallThatCannotBeCountedIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call := limitedCall(middleware.Limit{Rate: once})
		for name, denial := range map[string]*middleware.Denial{
			"hung limiter": denialOf(t, Config{Limiter: hungLimiter{}}, call),
			"no plan":      denialOf(t, Config{Limits: func(context.Context, middleware.Call) ([]middleware.Limit, error) { return nil, io.EOF }}, call),
			"no rate":      denialOf(t, Config{}, limitedCall(middleware.Limit{})),
			"unknown per":  denialOf(t, Config{}, limitedCall(middleware.Limit{Rate: once, Per: "team"})),
		} {
			if denial == nil || denial.Code != middleware.CodeUnavailable {
				t.Errorf("%s: %v", name, denial)
			}
		}
	})
}

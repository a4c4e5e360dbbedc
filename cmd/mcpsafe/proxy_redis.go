package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/store/redis"
)

const (
	redisVariable     = "MCPSAFE_REDIS_URL"
	redisStartTimeout = 5 * time.Second
)

// shareLimits makes cfg count calls in Redis, if that was asked for. Call release once the guard is closed.
func (c *proxyCommand) shareLimits(ctx context.Context, cfg *mcpsafe.Config) (release func(), err error) {
	if c.Redis == "" {
		return func() {}, nil
	}
	options, err := parseRedisURL(c.Redis)
	if err != nil {
		return nil, err
	}
	// The client would log every failed dial. The guard logs the same causes, within a budget.
	logging.Disable()
	options.ContextTimeoutEnabled = true
	client := goredis.NewClient(options)
	release = func() { _ = client.Close() }

	ctx, cancel := context.WithTimeout(ctx, redisStartTimeout)
	defer cancel()
	if err = client.Ping(ctx).Err(); err == nil {
		cfg.Limiter, err = redis.NewLimiter(client, nil)
	}
	if err != nil {
		release()
		return nil, fmt.Errorf("reaching Redis: %w\nCheck that it is up, and the address and password in --redis or %s", err, redisVariable)
	}
	return release, nil
}

// parseRedisURL drops the client's own error, which quotes the URL.
func parseRedisURL(url string) (*goredis.Options, error) {
	// With a stray delimiter, part of a password would pass for a host, which errors name.
	_, rest, _ := strings.Cut(url, "://")
	if at := strings.LastIndexByte(rest, '@'); at < 0 || !strings.ContainsAny(rest[:at], "@/?#") {
		if options, err := goredis.ParseURL(url); err == nil {
			return options, nil
		}
	}
	return nil, usagef("the URL in --redis or %s is not valid: write it as rediss://USER:PASSWORD@HOST:6379/0 "+
		"(redis:// without TLS), with any other @, /, ?, # or %% percent-encoded", redisVariable)
}

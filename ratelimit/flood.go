package ratelimit

import (
	"context"
	"math"
	"net/netip"
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpsafe/mcpsafe/internal/shard"
	"github.com/mcpsafe/mcpsafe/middleware"
)

const maxBucketsPerPart = 1 << 18 / shard.Count

// A Flood limits requests of every kind, refused ones too, in one process.
//
// It is a token bucket: cheap, but after a quiet spell it admits up to twice its
// rate in one period. It keeps 262,144 buckets; while all are in use, newcomers share a few more.
type Flood struct {
	rate    middleware.Rate
	buckets shard.Map[fingerprint, *rate.Limiter]
}

// NewFlood returns a flood limit. The zero rate admits everything.
func NewFlood(r middleware.Rate) *Flood { return &Flood{rate: r} }

// Caller spends one request of an authenticated caller. Its error is a denial caused by [middleware.ErrFlood].
func (f *Flood) Caller(caller middleware.Principal) error {
	return f.spend(fingerprintOf(caller.Tenant, caller.User, caller.Key))
}

// Address spends one request of a client that is not signed in.
// IPv6 addresses count by their /64, which one host usually has to itself.
func (f *Flood) Address(addr netip.Addr) error {
	if addr = addr.Unmap(); addr.Is6() {
		addr = netip.PrefixFrom(addr, 64).Masked().Addr()
	}
	return f.spend(fingerprintOf(addr.String()))
}

// Stage applies the limit to every authenticated request.
func (f *Flood) Stage() middleware.Stage {
	admit := func(_ context.Context, call middleware.Call) error { return f.Caller(call.Caller) }
	return middleware.Stage{Name: "flood limit", Admit: admit}
}

func (f *Flood) spend(key fingerprint) error {
	if f.rate == (middleware.Rate{}) {
		return nil
	}
	part := f.buckets.Lock(key)
	defer part.Unlock()
	now := time.Now()
	bucket := part.Items[key]
	if bucket == nil {
		// A full bucket is the same as none.
		part.Sweep(now, func(b *rate.Limiter) bool { return b.TokensAt(now) >= float64(b.Burst()) })
		if len(part.Items) >= maxBucketsPerPart {
			key = fingerprint{}
		}
		if bucket = part.Items[key]; bucket == nil {
			bucket = rate.NewLimiter(rate.Limit(float64(f.rate.Calls)/f.rate.Period.Seconds()), f.rate.Calls)
			part.Put(key, bucket)
		}
	}
	if bucket.AllowN(now, 1) {
		return nil
	}
	wait := time.Duration(math.Ceil((1 - bucket.TokensAt(now)) / float64(bucket.Limit()) * float64(time.Second)))
	denial := middleware.Deny(middleware.CodeRateLimited, "Too many requests: the limit is %v. Slow down, and try again in %s.", f.rate, inWords(wait))
	denial.RetryAfter, denial.Cause = wait, middleware.ErrFlood
	return denial
}

package redis_test

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mcpsafe/mcpsafe/ratelimit"
	"github.com/mcpsafe/mcpsafe/store/redis"
)

// BenchmarkTake admits calls of 100 tenants, and also reports what they cost the server.
func BenchmarkTake(b *testing.B) {
	for _, count := range []int{1, 2} {
		b.Run(fmt.Sprint("windows=", count), func(b *testing.B) {
			_, client := start(b)
			limiter := newLimiter(b, client, redis.Options{})
			cpu, memory := usage(b, client)
			var calls atomic.Int64
			b.SetParallelism(10)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					tenant := fmt.Sprint(calls.Add(1) % 100)
					windows := []ratelimit.Window{hourly(tenant, "group:read", 1e6), hourly(tenant, "tool:search", 1e6)}
					if _, wait, err := limiter.Take(b.Context(), windows[:count]); err != nil || wait != 0 {
						b.Error(wait, err)
					}
				}
			})
			b.StopTimer()
			cpuAfter, memoryAfter := usage(b, client)
			b.ReportMetric((cpuAfter-cpu)*1e6/float64(b.N), "redis-µs/op")
			b.ReportMetric((memoryAfter-memory)/float64(b.N), "redis-B/op")
		})
	}
}

func usage(b *testing.B, client *goredis.Client) (cpuSeconds, bytes float64) {
	info := client.InfoMap(b.Context())
	must(b, info.Err())
	number := func(section, name string) float64 {
		value, err := strconv.ParseFloat(info.Item(section, name), 64)
		must(b, err)
		return value
	}
	return number("CPU", "used_cpu_sys") + number("CPU", "used_cpu_user"), number("Memory", "used_memory")
}

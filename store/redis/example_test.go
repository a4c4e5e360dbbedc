package redis_test

import (
	"log"

	goredis "github.com/redis/go-redis/v9"

	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/ratelimit"
	"github.com/mcpsafe/mcpsafe/store/redis"
)

func Example() {
	client := goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: []string{"redis.example.com:6379"}})

	// No limit in this policy is per server, so tenants can be on different nodes.
	limiter, err := redis.NewLimiter(client, &redis.Options{SpreadBy: middleware.PerTenant})
	if err != nil {
		log.Fatal(err)
	}
	_ = ratelimit.Stage(ratelimit.Config{Limiter: limiter}) // or mcpsafe.Config{Limiter: limiter}
}

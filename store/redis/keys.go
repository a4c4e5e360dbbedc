package redis

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"

	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/ratelimit"
)

// depths says how many of a window's server, tenant, user and key choose its slot.
var depths = map[middleware.Per]int{"": 1, middleware.PerServer: 1, middleware.PerTenant: 2, middleware.PerUser: 3, middleware.PerKey: 4}

// A keyspace names the keys of windows.
type keyspace struct {
	prefix string
	depth  int
}

// of returns keys in one slot. A window's key depends on nothing but the window:
// if it moved to the slot of its companions, it would be counted in two places.
func (k keyspace) of(windows []ratelimit.Window) ([]string, error) {
	keys := make([]string, len(windows))
	var shared string
	for i, w := range windows {
		parts := []string{w.Server, w.Tenant, w.User, w.Key, w.Name, w.Rate.Period.String()}
		tag := digest(parts[:k.depth], 8)
		if i > 0 && tag != shared {
			return nil, fmt.Errorf("the limits on %s and %s would be counted in different slots: set Options.SpreadBy to the widest `per` among them", windows[0].Name, w.Name)
		}
		shared, keys[i] = tag, k.prefix+"{"+tag+"}"+digest(parts, 16)
	}
	return keys, nil
}

// digest keeps names, and any braces in them, out of Redis.
func digest(parts []string, size int) string {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:size])
}

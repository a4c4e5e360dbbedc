// Package callid makes the ids that tie a call's audit entries together.
package callid

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"time"
)

// New returns an id that begins with the time, so that an index of ids grows only at its end.
func New(now time.Time) string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:8], uint64(now.UnixMicro()))
	binary.BigEndian.PutUint64(id[8:], rand.Uint64()) //nolint:gosec // An id is unique, not secret.
	var text [2 * len(id)]byte
	hex.Encode(text[:], id[:])
	return string(text[:])
}

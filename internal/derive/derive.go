// Package derive makes a separate key for each use of a store's secret.
package derive

import (
	"crypto/hmac"
	"crypto/sha256"
)

// Key returns the 32-byte key for one purpose. Stored data depends on the
// result, so neither this function nor a purpose's text may ever change.
func Key(secret []byte, purpose string) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("mcpsafe/" + purpose))
	return mac.Sum(nil)
}

// Keys returns [Key] for each secret, in order.
func Keys(secrets [][]byte, purpose string) [][]byte {
	keys := make([][]byte, len(secrets))
	for i, secret := range secrets {
		keys[i] = Key(secret, purpose)
	}
	return keys
}

package derive

import (
	"bytes"
	"encoding/hex"
	"testing"
)

func TestKeysNeverChangeAndDifferBySecretAndPurpose(t *testing.T) {
	keys := Keys([][]byte{[]byte("secret"), []byte("older")}, "audit")
	// From Python: hmac.new(b"secret", b"mcpsafe/audit", "sha256").hexdigest()
	if got := hex.EncodeToString(keys[0]); got != "669175f1d36503b544479d6b6c4fabd294965bbbca4d2b096a4b6d37af54396f" {
		t.Errorf("got %s", got)
	}
	if bytes.Equal(keys[0], keys[1]) || bytes.Equal(keys[0], Key([]byte("secret"), "rounds")) {
		t.Error("two keys are the same")
	}
}

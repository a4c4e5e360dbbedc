package middleware_test

import (
	"encoding/json"
	"testing"

	"github.com/mcpsafe/mcpsafe/middleware"
)

func TestAClassIsWrittenAndReadAsItsName(t *testing.T) {
	for class := range middleware.Delete + 1 {
		text, err := json.Marshal(class)
		if err != nil || string(text) != `"`+class.String()+`"` {
			t.Errorf("%v is written as %s, %v", class, text, err)
		}
		var read middleware.Class
		if err := json.Unmarshal(text, &read); err != nil || read != class {
			t.Errorf("%s is read as %v, %v", text, read, err)
		}
	}
	for _, text := range []string{`""`, `"Read"`, `"invalid"`, `1`} {
		var read middleware.Class
		if err := json.Unmarshal([]byte(text), &read); err == nil || read != middleware.Unknown {
			t.Errorf("%s is read as %v, %v", text, read, err)
		}
	}
}

package api

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"
)

func FuzzRepliesAreBounded(f *testing.F) {
	f.Add(`{"Count":"2","Text":"Failed query: select 1","Loose":{"a":[1],"b":"c"}}`, "30")
	f.Add(`{"error":"No.","details":{"a":1},"Text":"`+strings.Repeat("é ", 700)+`"}`, "Wed, 21 Oct 2099 07:28:00 GMT")
	f.Fuzz(func(t *testing.T, body, retry string) {
		const longestText = maxTextBytes + 50 // with the note of what was cut
		failure := statusError(http.StatusBadRequest, http.Header{"Retry-After": {retry}}, []byte(body))
		if failure.RetryAfter < 0 || failure.RetryAfter > 24*time.Hour || len(failure.said) > 3*longestText {
			t.Errorf("%q and %q give a wait of %v and %q", body, retry, failure.RetryAfter, failure.said)
		}
		var reply struct {
			Count Number
			Text  Text
			Loose Loose
		}
		if json.Unmarshal([]byte(body), &reply) != nil {
			return
		}
		if _, err := json.Marshal(reply); err != nil || len(reply.Text) > longestText || strings.Contains(string(reply.Text), "Failed query") || len(reply.Loose) > maxLooseFields+1 {
			t.Errorf("%q reads as %+v: %v", body, reply, err)
		}
	})
}

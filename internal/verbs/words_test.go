package verbs

import (
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	for name, want := range map[string]string{
		"":                   "",
		"__get--user..":      "get user",
		"acme.v2/files:list": "acme v files list",
		"GET_USER":           "get user",
		"getHTTPServer":      "get http server",
		"listPRsForUser":     "list prs for user",
		"getAUser":           "get a user",
		"s3delete":           "s delete",
		"getDELETEuser":      "get delete user",
		"getDBdelete":        "get db delete",
		"DBPreview":          "db preview",
		"read&write":         "read and write",
		"createorupdate":     "create or update",
		"operator":           "operator",
	} {
		if got := strings.Join(split(name), " "); got != want {
			t.Errorf("split(%q) = %q, want %q", name, got, want)
		}
	}
}

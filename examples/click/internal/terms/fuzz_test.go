package terms

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzASitesPagesCannotSendTheScanElsewhereOrHideABan(f *testing.F) {
	f.Add("User-agent: *\nAllow: /api/*$ # all\nDisallow: /")
	f.Add(`<a href="/legal/terms"><a href='//other.example/terms'><a href="https://terms@app.example">`)
	f.Fuzz(func(t *testing.T, page string) {
		const site = "https://app.example"
		paths := pagesToRead(site, page)
		for _, path := range paths {
			if u, err := url.Parse(site + path); err != nil || u.Host != "app.example" || len(paths) > maxPages {
				t.Errorf("%q leads to %q: %v", page, paths, err)
			}
		}
		if rule := disallowed(page, "/api/items"); !strings.Contains(page, rule) {
			t.Errorf("%q has no rule %q", page, rule)
		}
		// No rule in the page can be as long as this one.
		long := "/" + strings.Repeat("a", len(page))
		if got := disallowed(page+"\nUser-agent: *\nDisallow: "+long, long); got != long {
			t.Errorf("after %q, the longest rule lost to %q", page, got)
		}
	})
}

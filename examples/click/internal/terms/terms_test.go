package terms_test

import (
	"context"
	"strings"
	"testing"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/action"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/invoke"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/terms"
)

const origin = "https://app.example"

type pages map[string]string

func (pages) Name() string { return "pages" }

func (p pages) Send(_ context.Context, call invoke.Call) (invoke.Reply, error) {
	if text, ok := p[strings.TrimPrefix(call.Request.URL, origin)]; ok && call.Anonymous {
		return invoke.Reply{Status: 200, Body: text}, nil
	}
	return invoke.Reply{Status: 404}, nil
}

func TestScan(t *testing.T) {
	const ban = "Automated access is prohibited."
	for _, test := range []struct {
		site   pages
		banned bool
	}{
		{pages{}, false},
		{pages{"/robots.txt": "User-agent: *\nDisallow:"}, false},
		{pages{"/robots.txt": "User-agent: other\nDisallow: /\n\nUser-agent: *\nDisallow: /admin"}, false},
		{pages{"/robots.txt": "User-agent: *\nDisallow: /\nAllow: /api/"}, false},
		{pages{"/robots.txt": "User-agent: *\nDisallow: /api$"}, false},
		{pages{"/robots.txt": "\ufeffuser-agent: * # all\r\nUser-agent: other\r\ndisallow: /*/approve$\r\n"}, true},
		{pages{"/terms": "Do not share your password. Automation is welcome.<script>no(bots)</script>"}, false},
		{pages{"/tos": ban}, true},
		{pages{"/": `<a href="about/our-terms">`, "/about/our-terms": ban}, true},
		{pages{"/": `<a href="https://other.example/our-terms">`, "/our-terms": ban}, false},
	} {
		findings := terms.Scan(t.Context(), action.Action{Site: origin, Request: action.Template{Path: "/api/cards/{id}/approve"}}, test.site)
		if len(findings) > 0 != test.banned {
			t.Errorf("%v: %q", test.site, findings)
		}
	}
}

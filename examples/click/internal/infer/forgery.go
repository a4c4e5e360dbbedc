package infer

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/action"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/trace"
)

// usualCookies are where frameworks keep the token of each header or field.
var usualCookies = map[string]string{"headers.X-Xsrf-Token": "XSRF-TOKEN", "headers.X-Csrftoken": "csrftoken", "body.csrfmiddlewaretoken": "csrftoken"} //nolint:gosec // These are names, not values.

// inferPreFlights follows each anti-forgery token in the request back to where the page got it.
func (e *endpoint) inferPreFlights() {
	e.forged = map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(e.first.Headers)) {
		if trace.IsForgeryName(name) {
			e.addPreFlight("headers."+http.CanonicalHeaderKey(name), func(c *call) any { return c.Headers[name] })
		}
	}
	fields, _ := e.first.body.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if at := place("body", name); trace.IsForgeryName(name) {
			e.forged[at] = e.addPreFlight("body."+name, func(c *call) any { return c.leaves[at] })
		}
	}
}

func (e *endpoint) addPreFlight(mapTo string, sent func(*call) any) bool {
	for _, c := range e.calls[:min(len(e.calls), maxTraced)] {
		token, _ := sent(c).(string)
		if step := c.sourceOf(token); token != "" && step.Type != "" {
			step.MapTo = mapTo
			e.Action.PreFlight = append(e.Action.PreFlight, step)
			return true
		}
	}
	if cookie := usualCookies[mapTo]; cookie != "" {
		e.Action.PreFlight = append(e.Action.PreFlight, action.PreFlight{Type: action.FromCookie, Name: cookie, MapTo: mapTo})
		e.note("The recording has no cookie that matches %s. The action reads the usual one, %s.", mapTo, cookie)
		return true
	}
	e.note("The recording does not show where the token in %s comes from. Record from a fresh load of the page, or add a pre_flight.", mapTo)
	return false
}

// sourceOf tries the cookie last, since a matching one is often out of a page's reach.
func (c *call) sourceOf(token string) (step action.PreFlight) {
	for earlier := c.before; earlier != nil && step.Type == ""; earlier = earlier.before {
		if earlier.site != c.site || earlier.Method != http.MethodGet || len(earlier.params) > 0 {
			continue
		}
		walk(earlier.reply, nil, func(path []string, value any) {
			if value == token {
				step = action.PreFlight{Type: action.FromEndpoint, Endpoint: earlier.template, Name: strings.Join(path, ".")}
			}
		})
	}
	if step.Type != "" {
		return step
	}
	for _, page := range c.session.pages {
		u, err := url.Parse(page.URL)
		name := keyWith(page.Meta, token)
		if err == nil && name != "" && strings.HasPrefix(page.URL, c.site+"/") && (step.Type == "" || len(u.EscapedPath()) < len(step.Endpoint)) {
			step = action.PreFlight{Type: action.FromMetaTag, Endpoint: u.EscapedPath(), Name: name}
		}
	}
	if name := keyWith(c.Cookies, token); name != "" && step.Type == "" {
		step = action.PreFlight{Type: action.FromCookie, Name: name}
	}
	return step
}

func keyWith(values map[string]string, value string) string {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if values[key] == value {
			return key
		}
	}
	return ""
}

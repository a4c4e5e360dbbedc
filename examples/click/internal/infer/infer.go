// Package infer turns masked recordings into draft actions. The same recordings always give the same drafts.
package infer

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/action"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/trace"
)

const (
	maxShownSamples = 3
	// maxTraced is how many of an endpoint's calls are followed back through the recording.
	maxTraced = 10
)

// incidentalHeader matches those that a site does not need in order to answer.
var incidentalHeader = regexp.MustCompile(`^x-forwarded|trace|span-?id|(request|correlation)-id$|idempotency`)

// A Result is all that recordings show.
type Result struct {
	Drafts    []Draft    `json:"drafts"`
	Workflows []Workflow `json:"workflows"`
	// Skipped says which endpoints gave no draft, and why.
	Skipped []string `json:"skipped"`
}

// A Draft is an action and the evidence for it.
type Draft struct {
	// ID depends only on the endpoint, so it survives new recordings and a new name.
	ID       string        `json:"id"`
	Action   action.Action `json:"action"`
	Sequence []Step        `json:"sequence,omitempty"`
	Samples  []Sample      `json:"samples,omitempty"`
	Notes    []string      `json:"notes,omitempty"`
}

// A Sample is one masked exchange.
type Sample struct {
	URL    string `json:"url"`
	Body   any    `json:"body,omitempty"`
	Status int    `json:"status"`
	Reply  any    `json:"reply,omitempty"`
}

// DraftID returns the id of the draft for an endpoint.
func DraftID(site, endpoint string) string {
	sum := sha256.Sum256([]byte(site + " " + endpoint))
	return hex.EncodeToString(sum[:6])
}

// An endpoint is the successful calls that make one action.
type endpoint struct {
	Draft
	first  *call
	calls  []*call
	failed []*call
	words  vocabulary

	verb, noun string
	inputs     map[string][]any // each input's value in each call
	fixed      map[string]any   // the body's constants, by key
	forged     map[string]bool  // the places that pre-flights fill
	pagePlace  string
}

// Infer finds the actions in recordings.
func Infer(recordings []trace.Recording) Result {
	calls := callsIn(recordings)
	templatePaths(calls)
	words, filters := vocabularyOf(calls), namedFilters(calls)
	byID := map[string]*endpoint{}
	for _, c := range calls {
		c.identify(filters)
		id := DraftID(c.site, c.endpoint)
		if byID[id] == nil {
			byID[id] = &endpoint{Draft: Draft{ID: id}, first: c, words: words}
		}
		if e := byID[id]; c.succeeded() {
			e.calls = append(e.calls, c)
		} else {
			e.failed = append(e.failed, c)
		}
	}
	all := slices.SortedFunc(maps.Values(byID), func(a, b *endpoint) int {
		return strings.Compare(a.first.site+a.first.template+" "+a.first.endpoint, b.first.site+b.first.template+" "+b.first.endpoint)
	})

	var result Result
	var kept []*endpoint
	for _, e := range all {
		reason := e.draft()
		if reason == "" && len(kept) == action.MaxActions {
			reason = fmt.Sprintf("there are already %d drafts", action.MaxActions)
		}
		if reason != "" {
			result.skip(e, reason)
			continue
		}
		kept = append(kept, e)
		for _, c := range e.calls {
			c.draft = e
		}
	}
	makeNamesUnique(kept)
	for _, e := range kept {
		e.inferChecks(kept)
		e.describe()
		if err := e.Action.Validate(); err != nil {
			result.skip(e, err.Error())
			continue
		}
		e.Sequence = e.usualSequence()
		result.Drafts = append(result.Drafts, e.Draft)
	}
	result.Workflows = workflows(calls)
	return result
}

func (r *Result) skip(e *endpoint, reason string) {
	r.Skipped = append(r.Skipped, fmt.Sprintf("%s on %s: %s.", e.first.endpoint, e.first.site, reason))
}

// draft fills in the action, or returns why there can be none.
func (e *endpoint) draft() (reason string) {
	if len(e.calls) == 0 {
		return "it never succeeded"
	}
	e.first = e.calls[0]
	_, isBatch := e.first.body.([]any)
	switch {
	case trace.IsSignIn(e.first.template):
		return "signing in stays with the browser"
	case slices.ContainsFunc(e.calls, func(c *call) bool { return c.BodyLost }):
		return "its request body is too long, or neither JSON nor a form"
	case isBatch && strings.Contains(e.first.template, "graphql"):
		return "it is a batch of GraphQL operations"
	case e.first.ReplyType == "text/html":
		return "it answers with a page, not with JSON"
	}
	e.Action = action.Action{
		Site: e.first.site, Auth: action.Auth{Strategy: action.Relay},
		Request: action.Template{Method: e.first.method, Path: e.first.template, GraphQL: e.first.graphQL},
		Learned: &action.Learned{Endpoint: e.first.endpoint, Samples: len(e.calls)},
	}
	e.inferPreFlights()
	e.inferHeaders()
	e.name()
	e.inferPagination()
	if secret := e.inferInputs(); secret != "" {
		return "it carries the secret " + secret
	}
	e.inferFind()
	e.inferOutput()
	for _, c := range slices.Concat(e.calls[:min(len(e.calls), maxShownSamples)], e.failed[:min(len(e.failed), 1)]) {
		e.Samples = append(e.Samples, Sample{URL: c.URL, Body: c.Body, Status: c.Status, Reply: c.Reply})
	}
	if len(e.calls) == 1 {
		e.note("It was seen once, so its inputs and required fields are a guess. Record it again with other values.")
	}
	if e.first.method != e.first.Method {
		e.note("The site sent this GraphQL query as a GET. The action posts it.")
	}
	if _, hasText := e.first.leaves[place("body", "query")]; e.first.graphQL && !hasText {
		e.note("The site keeps this GraphQL operation's text, so it may change data and needs confirmation.")
	}
	return ""
}

func (e *endpoint) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(e.Notes, text) {
		e.Notes = append(e.Notes, text)
	}
}

// inferHeaders keeps the headers that every call sent alike.
func (e *endpoint) inferHeaders() {
	headers := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(e.first.Headers)) {
		value := e.first.Headers[name]
		switch {
		case trace.IsForgeryName(name):
		case trace.IsSecretName(name):
			e.Action.Auth = action.Auth{Strategy: action.Direct}
			if name != "authorization" {
				e.Action.Auth.Header = http.CanonicalHeaderKey(name)
			}
			e.note("The site signs requests with the header %s, which the browser does not add by itself. Give the server a token with --token.", name)
		case name == "content-type" && (e.first.body == nil || strings.HasPrefix(value, "application/json")):
		case name == "accept" && (strings.Contains(value, "*/*") || value == "application/json"):
		case incidentalHeader.MatchString(name):
		case trace.HasToken(value), strings.HasSuffix(name, "-id") && looksLikeID(value):
			e.note("The header %s is left out, since its value may be one user's own. If the site needs it, add it to request.headers.", http.CanonicalHeaderKey(name))
		case !slices.ContainsFunc(e.calls, func(c *call) bool { return c.Headers[name] != value }):
			headers[http.CanonicalHeaderKey(name)] = value
		}
	}
	if len(headers) > 0 {
		e.Action.Request.Headers = headers
	}
}

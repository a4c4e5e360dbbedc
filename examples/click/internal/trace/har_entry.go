package trace

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/net/html"
)

// FormType is the media type of a posted form.
const FormType = "application/x-www-form-urlencoded"

var operationName = regexp.MustCompile(`"operationName"\s*:\s*"\w{1,100}"`)

type harPair struct{ Name, Value string }

type harEntry struct {
	started time.Time
	request struct {
		Method, URL      string
		Headers, Cookies []harPair
		PostData         struct {
			MimeType, Text string
			Params         []harPair
		}
	}
	response struct {
		Status  int
		Cookies []harPair
		Content struct{ MimeType, Text, Encoding string }
	}
}

func (e *harEntry) replyType() string {
	mediaType, _, _ := strings.Cut(strings.ToLower(e.response.Content.MimeType), ";")
	return strings.TrimSpace(mediaType)
}

// matters tells pages and API calls from images, scripts, CORS checks and failed requests.
func (e *harEntry) matters() bool {
	switch e.request.Method {
	case http.MethodGet:
		return e.response.Status != 0 && (strings.Contains(e.replyType(), "json") || e.replyType() == "text/html" || e.isTokenText())
	case http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete:
		return e.response.Status != 0
	}
	return false
}

func (e *harEntry) isTokenText() bool {
	path, _, _ := strings.Cut(e.request.URL, "?")
	return e.replyType() == "text/plain" && IsForgeryName(path[strings.LastIndexByte(path, '/')+1:])
}

// operation keeps one busy GraphQL operation from crowding out the others.
func (e *harEntry) operation() string { return operationName.FindString(e.request.PostData.Text) }

func (e *harEntry) event() Event {
	event := Event{
		Kind: Request, Time: e.started.UnixMilli(), Tab: "har", URL: e.request.URL, Method: e.request.Method,
		Status: e.response.Status, ReplyType: e.replyType(), Headers: map[string]string{}, Cookies: map[string]string{},
	}
	cookies := e.request.Cookies
	for _, header := range e.request.Headers {
		name := strings.ToLower(header.Name)
		event.Headers[name] = header.Value
		for pair := range strings.SplitSeq(header.Value, ";") {
			if cookie, value, ok := strings.Cut(strings.TrimSpace(pair), "="); ok && name == "cookie" {
				cookies = append(cookies, harPair{cookie, value})
			}
		}
	}
	for _, cookie := range append(e.response.Cookies, cookies...) {
		decoded, _ := url.PathUnescape(cookie.Value)
		event.Cookies[cookie.Name] = cmp.Or(decoded, cookie.Value)
	}
	event.Body, event.BodyLost = e.body()

	text := e.response.Content.Text
	if e.response.Content.Encoding == "base64" {
		decoded, _ := base64.StdEncoding.DecodeString(text) // What a cut leaves is not JSON.
		text = string(decoded)
	}
	switch {
	case event.ReplyType == "text/html" && event.Method == http.MethodGet:
		return Event{Kind: Page, Time: event.Time, Tab: event.Tab, URL: event.URL, Cookies: event.Cookies, Meta: ForgeryTags(text)}
	case e.isTokenText():
		event.Reply = map[string]any{"token": strings.TrimSpace(text)}
	case strings.Contains(event.ReplyType, "json") && event.Status != http.StatusNoContent:
		event.Reply, event.ReplyLost = parseBody(text)
	}
	return event
}

func (e *harEntry) body() (body any, lost bool) {
	post := e.request.PostData
	if post.Text == "" && len(post.Params) == 0 {
		return nil, false
	}
	if body, lost := parseBody(post.Text); !lost || !strings.HasPrefix(post.MimeType, FormType) || len(post.Text) > maxBodyBytes {
		return body, lost
	}
	values, err := url.ParseQuery(post.Text)
	for _, param := range post.Params {
		if post.Text == "" { // Browsers disagree on how params are encoded, so the text comes first.
			values.Add(param.Name, param.Value)
		}
	}
	return Members(values), err != nil
}

// Members returns a query or a form as an object, in which a repeated name holds an array.
func Members(values url.Values) map[string]any {
	members := map[string]any{}
	for name, texts := range values {
		members[name] = texts[0]
		if len(texts) > 1 || strings.HasSuffix(name, "[]") {
			items := make([]any, len(texts))
			for i, text := range texts {
				items[i] = text
			}
			members[name] = items
		}
	}
	return members
}

func parseBody(text string) (value any, lost bool) {
	if len(text) > maxBodyBytes || DecodeJSON([]byte(text), &value) != nil {
		return nil, true
	}
	switch value.(type) {
	case map[string]any, []any:
		return value, false
	}
	return nil, true // A bare value has no name to say whether it is a secret.
}

// ForgeryTags returns the contents of a page's anti-forgery meta tags, by name.
func ForgeryTags(page string) map[string]string {
	tags := map[string]string{}
	for tokens := html.NewTokenizer(strings.NewReader(page)); tokens.Next() != html.ErrorToken; {
		tag := tokens.Token()
		attributes := map[string]string{}
		for _, attribute := range tag.Attr {
			attributes[attribute.Key] = attribute.Val
		}
		if tag.Data == "meta" && IsForgeryName(attributes["name"]) {
			tags[attributes["name"]] = attributes["content"]
		}
	}
	return tags
}

package middleware

import (
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxURIBytes = 8 << 10

// resolveURI returns the resource or template that the SDK will dispatch uri to.
func (s *setup) resolveURI(ctx context.Context, uri string) (*target, error) {
	if len(uri) > maxURIBytes {
		return nil, Deny(CodeInvalidArguments, "The URI is longer than %d bytes. Use a shorter one.", maxURIBytes)
	}
	for _, read := range []func(*shelf, context.Context) (*snapshot, error){(*shelf).recent, (*shelf).afterMiss} {
		resources, err := read(&s.resources, ctx)
		if err != nil {
			return nil, err
		}
		if t := resources.byName[uri]; t != nil {
			return t.ready(), nil
		}
		templates, err := read(&s.templates, ctx)
		if err != nil {
			return nil, err
		}
		if t := templates.firstMatch(uri); t != nil {
			return t, nil
		}
	}
	return nil, nil
}

// firstMatch relies on the SDK listing templates in the order in which it tries them.
func (s *snapshot) firstMatch(uri string) *target {
	for _, t := range s.targets {
		if t.ready().template != nil && t.template.Regexp().MatchString(uri) {
			return t
		}
	}
	return nil
}

// variables returns the decoded values that uri gives the template's variables,
// or nil if they cannot be told apart.
func (t *target) variables(uri string) map[string]string {
	variables := map[string]string{}
	if t.template == nil {
		return variables
	}
	match := t.template.Match(uri)
	if match == nil && uri != t.name {
		return nil
	}
	for name, value := range match {
		variables[name] = strings.Join(value.V, ",")
	}
	return variables
}

// checkURI refuses a URI that a handler could read as another one than the rule was chosen for.
func (f *flight) checkURI(ctx context.Context) error {
	t, uri := f.target, f.call.Name
	if t.template == nil {
		return nil
	}
	resources, err := f.resources.recent(ctx)
	if err != nil {
		return err
	}
	templates, err := f.templates.recent(ctx)
	if err != nil {
		return err
	}
	plain, fault := unescapeStrictly(uri, t.name)
	if fault == "" {
		fault = t.faultInVariables(uri)
	}
	if fault == "" {
		rival := templates.firstMatch(plain)
		if resources.unescaped[plain] || rival != nil && rival.name < t.name {
			fault = "an escape that is not needed"
		}
	}
	if fault != "" {
		return Deny(CodeInvalidArguments, "The URI was refused because it has %s. Write it plainly, in the form %s.", fault, t.name)
	}
	return nil
}

var (
	escapePattern = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
	// A variable that is not in a query, fragment or other optional part.
	plainVariable = regexp.MustCompile(`\{\+?([A-Za-z0-9_][A-Za-z0-9_.]*)\}`)
)

func unescapeStrictly(uri, template string) (plain, fault string) {
	plain, err := url.PathUnescape(uri)
	switch {
	case err != nil, !utf8.ValidString(plain), strings.ContainsFunc(plain, unicode.IsControl):
		return "", "a broken escape or a control character"
	case escapePattern.MatchString(plain):
		return "", "an escape within an escape"
	}
	for _, escape := range escapePattern.FindAllString(uri, -1) {
		char, _ := url.PathUnescape(escape)
		switch {
		case strings.Count(uri, escape) <= strings.Count(template, escape):
			// It is the template's own.
		case char == "/", char == `\`:
			return "", "an escaped separator"
		case url.QueryEscape(char) == char:
			return "", "an escape that is not needed"
		}
	}
	return plain, ""
}

func (t *target) faultInVariables(uri string) string {
	variables := t.variables(uri)
	if variables == nil {
		return "parts that do not fit the template's variables"
	}
	for _, found := range plainVariable.FindAllStringSubmatch(t.name, -1) {
		if variables[found[1]] == "" {
			return "an empty part"
		}
	}
	for name, value := range variables {
		segments := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`/\?#;,`, r) })
		if slices.Contains(segments, ".") || slices.Contains(segments, "..") {
			return "a dot segment"
		}
		doubled := strings.Contains(strings.Replace(value, "://", ":/", 1), "//")
		if doubled || strings.HasPrefix(value, "/") && strings.Contains(t.name, "/{+"+name+"}") {
			return "an empty part"
		}
	}
	return ""
}

package trace

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpsafe/mcpsafe/redact"
)

var detector, _ = redact.New(redact.Config{}) // The zero Config is valid.

// Leaks returns the places in decoded JSON that hold a secret or personal data, without quoting it.
// With byName, a field's name counts too: that suits data and templates, but not schemas.
func Leaks(value any, place string, byName bool) []string {
	return leaks(value, place, byName, public)
}

func leaks(value any, place string, byName bool, level privacy) (places []string) {
	switch value := value.(type) {
	case json.Number:
		if level >= personal {
			return []string{place}
		}
		return leaks(value.String(), place, byName, public)
	case string:
		if IsGraphQL(value) { // Only its literals are data.
			value = strings.Join(quoted.FindAllString(value, -1), " ")
		}
		if decoded, err := url.PathUnescape(value); err == nil {
			value = decoded
		}
		isInput := strings.HasPrefix(value, "{{") && strings.HasSuffix(value, "}}") && strings.Count(value, "{") == 2
		if level != public && !isInput && ReplaceTokens(value, "") != "" || betweenTokens(value, detector.Text) != value {
			return []string{place}
		}
	case []any:
		for i, item := range value {
			places = append(places, leaks(item, fmt.Sprintf("%s[%d]", place, i), byName, level)...)
		}
	case map[string]any:
		if level == person {
			level = public
		}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if betweenTokens(name, detector.Text) != name {
				places = append(places, place+" (a field's name)")
				continue
			}
			inner := level
			if byName {
				inner = max(level, privacyOf(name))
			}
			places = append(places, leaks(value[name], place+"."+name, byName, inner)...)
		}
	}
	return places
}

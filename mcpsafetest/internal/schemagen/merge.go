package schemagen

import (
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A node is one schema. The schemas true and false are both the nil node.
type node = map[string]any

// maxParts bounds the subschemas that are merged for one value, since references can go round.
const maxParts = 200

func asNode(value any) node      { n, _ := value.(node); return n }
func asList(value any) []any     { list, _ := value.([]any); return list }
func asText(value any) string    { text, _ := value.(string); return text }
func sortedKeys(n node) []string { return slices.Sorted(maps.Keys(n)) }

func numberOr(value any, otherwise float64) float64 {
	if number, ok := value.(float64); ok {
		return number
	}
	return otherwise
}

// flatten merges a schema with what it refers to, and with the branches that choose picks of each anyOf and oneOf.
func (s *Schema) flatten(schema any, choose func(branches []any) []any) node {
	flat, pending := node{}, []any{schema}
	for i := 0; i < len(pending) && i < maxParts; i++ {
		part := asNode(pending[i])
		for _, keyword := range sortedKeys(part) {
			switch value := part[keyword]; keyword {
			case "$ref":
				pending = append(pending, s.resolve(asText(value)))
			case "allOf":
				pending = append(pending, asList(value)...)
			case "anyOf", "oneOf":
				if branches := asList(value); len(branches) > 0 {
					pending = append(pending, choose(branches)...)
				}
			case "if":
				pending = append(pending, choose([]any{node{"allOf": []any{value, part["then"]}}, part["else"]})...)
			case "const":
				merge(flat, "enum", []any{value})
			default:
				merge(flat, keyword, value)
			}
		}
	}
	return flat
}

func merge(flat node, keyword string, value any) {
	if name, ok := value.(string); ok && keyword == "type" {
		value = []any{name}
	}
	old, had := flat[keyword]
	switch {
	case !had:
	case keyword == "properties":
		both := maps.Collect(maps.All(asNode(old)))
		for name, property := range asNode(value) {
			if earlier, ok := both[name]; ok {
				property = node{"allOf": []any{earlier, property}}
			}
			both[name] = property
		}
		value = both
	case keyword == "items":
		value = node{"allOf": []any{old, value}}
	case keyword == "required":
		value = slices.Concat(asList(old), asList(value))
	case keyword == "type", keyword == "enum":
		value = common(asList(old), asList(value), keyword == "type")
	case strings.HasPrefix(keyword, "min"), keyword == "exclusiveMinimum":
		value = max(numberOr(old, 0), numberOr(value, 0))
	case strings.HasPrefix(keyword, "max"), keyword == "exclusiveMaximum":
		value = min(numberOr(old, 0), numberOr(value, 0))
	case keyword == "description", keyword == "title":
		return // The nearest to the property says it best.
	}
	flat[keyword] = value
}

// common returns what two lists share, or the first if that is nothing.
func common(a, b []any, areTypes bool) (shared []any) {
	for _, x := range a {
		for _, y := range b {
			if reflect.DeepEqual(x, y) {
				shared = append(shared, x)
			} else if areTypes && (x == "integer" && y == "number" || x == "number" && y == "integer") {
				shared = append(shared, "integer")
			}
		}
	}
	if shared == nil {
		return a
	}
	return shared
}

// resolve follows a JSON pointer or an anchor within the document.
func (s *Schema) resolve(reference string) any {
	_, fragment, _ := strings.Cut(reference, "#")
	fragment, _ = url.PathUnescape(fragment) // The validator has accepted it.
	if fragment != "" && fragment[0] != '/' {
		return anchored(s.root, fragment)
	}
	var at any = s.root
	for _, step := range strings.Split(fragment, "/")[1:] {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(asList(at)) {
			at = asList(at)[i]
		} else {
			at = asNode(at)[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		}
	}
	return at
}

func anchored(value any, anchor string) node {
	n := asNode(value)
	if n["$anchor"] == anchor {
		return n
	}
	for _, inner := range slices.AppendSeq(slices.Clone(asList(value)), maps.Values(n)) {
		if found := anchored(inner, anchor); found != nil {
			return found
		}
	}
	return nil
}

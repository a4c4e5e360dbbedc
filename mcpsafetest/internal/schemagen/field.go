package schemagen

import (
	"math/rand"
	"slices"
	"strings"
)

// Item is the step of a path that leads into an array.
const Item = "[]"

const maxFields = 1000

// A Field is a declared place in the arguments that holds neither properties nor items.
type Field struct {
	Path   []string
	schema *Schema
	source any
	flat   node
}

// Fields returns up to 1,000 fields, the shallow ones first, from every branch of the schema.
func (s *Schema) Fields() (fields []Field) {
	pending := []Field{{schema: s, source: s.whole}}
	for i := 0; i < len(pending) && len(fields) < maxFields && i < 10*maxFields; i++ {
		f := pending[i]
		f.flat = s.flatten(f.source, func(branches []any) []any { return branches })
		inner := asNode(f.flat["properties"])
		if items := asNode(f.flat["items"]); items != nil {
			inner = node{Item: items}
		}
		if len(inner) == 0 && i > 0 {
			fields = append(fields, f)
		}
		for _, name := range sortedKeys(inner) {
			if len(f.Path) < optionalDepth && inner[name] != false {
				// A list's description is all that is said of its items.
				about := node{"allOf": []any{inner[name]}}
				if description, ok := f.flat["description"]; ok && name == Item {
					about["description"] = description
				}
				pending = append(pending, Field{Path: append(slices.Clip(f.Path), name), schema: s, source: about})
			}
		}
	}
	return fields
}

// String returns the path, as in "hooks[].url".
func (f Field) String() string { return strings.ReplaceAll(strings.Join(f.Path, "."), "."+Item, Item) }

// Name returns the last property of the path.
func (f Field) Name() string {
	for _, step := range slices.Backward(f.Path) {
		if step != Item {
			return step
		}
	}
	return ""
}

// Keyword returns what the field's schema has for a keyword, or nil. A const is given as an enum, and a type as a list.
func (f Field) Keyword(name string) any { return f.flat[name] }

// Value returns preferred if the field accepts it, and otherwise makes up a value.
func (f Field) Value(r *rand.Rand, preferred string) (value any) {
	g := generator{Schema: f.schema, Rand: r, optional: 1, budget: maxValues}
	for range 10 {
		if fits(g.flatten(f.source, g.oneBranch), preferred) {
			return preferred
		}
	}
	for try := 0; try < 10 && (value == nil || value == ""); try++ {
		value = g.value(f.source, len(f.Path))
	}
	return value
}

// With returns a copy of the arguments that has value in the field.
func (f Field) With(arguments Object, value any) Object {
	return asNode(put(Copy(arguments), f.Path, value))
}

func put(into any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if list := asList(into); path[0] == Item {
		if len(list) == 0 {
			list = []any{nil}
		}
		list[0] = put(list[0], path[1:], value)
		return list
	}
	object := asNode(into)
	if object == nil {
		object = Object{}
	}
	object[path[0]] = put(object[path[0]], path[1:], value)
	return object
}

// In returns what [Field.With] put in the arguments, or nil.
func (f Field) In(arguments any) any {
	for _, step := range f.Path {
		if list := asList(arguments); step == Item && len(list) > 0 {
			arguments = list[0]
		} else {
			arguments = asNode(arguments)[step]
		}
	}
	return arguments
}

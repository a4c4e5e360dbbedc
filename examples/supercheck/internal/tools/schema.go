package tools

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// schemaFor infers T's schema with one type for each property, since some models' APIs
// refuse ["null", "array"]. So a field that can be nil must be omitted when it is.
func schemaFor[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err) // T is one of this package's own types.
	}
	dropNull(schema)
	return schema
}

func dropNull(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if types := slices.DeleteFunc(s.Types, func(t string) bool { return t == "null" }); len(types) == 1 {
		s.Type, s.Types = types[0], nil
	}
	dropNull(s.Items)
	for _, property := range s.Properties {
		dropNull(property)
	}
}

// inputSchema also applies the fields' tags: enum, format, pattern, default, and
// range, which bounds a number's value, a string's length or a list's size.
func inputSchema[T any]() *jsonschema.Schema {
	schema := schemaFor[T]()
	if schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{}
	}
	constrain(schema, reflect.TypeFor[T]())
	return schema
}

func constrain(object *jsonschema.Schema, t reflect.Type) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return
	}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if property := object.Properties[name]; property != nil {
			applyTags(property, field.Tag)
			constrain(property, field.Type)
		}
	}
}

func applyTags(s *jsonschema.Schema, tag reflect.StructTag) {
	if bounds, ok := tag.Lookup("range"); ok {
		var low, high int
		if _, err := fmt.Sscanf(bounds, "%d,%d", &low, &high); err != nil {
			panic(fmt.Errorf("range %q: %w", bounds, err))
		}
		switch s.Type {
		case "string":
			s.MinLength, s.MaxLength = &low, &high
		case "array":
			s.MinItems, s.MaxItems = &low, &high
		default:
			s.Minimum, s.Maximum = new(float64(low)), new(float64(high))
		}
	}
	if value, ok := tag.Lookup("default"); ok {
		s.Default = json.RawMessage(value)
	}
	if s.Items != nil {
		s = s.Items
	}
	s.Format, s.Pattern = tag.Get("format"), tag.Get("pattern")
	for value := range strings.FieldsSeq(tag.Get("enum")) {
		s.Enum = append(s.Enum, value)
	}
}

package tools

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// schemaOf infers an input's schema, and applies its fields' tags: enum, format,
// default, and range, which bounds a number's value or a string's length.
func schemaOf[In any]() *jsonschema.Schema {
	schema, err := jsonschema.For[In](nil)
	if err != nil {
		panic(err) // In is one of this package's own types.
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[In]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if property := schema.Properties[name]; property != nil {
			constrain(property, field.Tag)
		}
	}
	return schema
}

func constrain(property *jsonschema.Schema, tag reflect.StructTag) {
	property.Format = tag.Get("format")
	for value := range strings.FieldsSeq(tag.Get("enum")) {
		property.Enum = append(property.Enum, value)
	}
	if value, ok := tag.Lookup("default"); ok {
		if property.Type == "string" {
			value = `"` + value + `"`
		}
		property.Default = json.RawMessage(value)
	}
	bounds, ok := tag.Lookup("range")
	if !ok {
		return
	}
	var low, high int
	if _, err := fmt.Sscanf(bounds, "%d,%d", &low, &high); err != nil {
		panic(fmt.Errorf("range %q: %w", bounds, err))
	}
	if property.Type == "string" {
		property.MinLength, property.MaxLength = &low, &high
	} else {
		property.Minimum, property.Maximum = new(float64(low)), new(float64(high))
	}
}

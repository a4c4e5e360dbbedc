package toolargs

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
)

// A Schema is a tool's compiled input schema. It is safe for concurrent use.
type Schema struct {
	text     json.RawMessage
	root     jsonschema.Schema
	resolved *jsonschema.Resolved
}

// Compile prepares an input schema. Nil means any object.
func Compile(inputSchema any) (*Schema, error) {
	text, err := json.Marshal(inputSchema)
	if err != nil {
		return nil, err
	}
	if string(text) == "null" {
		text = []byte(`{"type":"object"}`)
	}
	s := &Schema{text: text}
	if err := json.Unmarshal(text, &s.root); err != nil {
		return nil, err
	}
	s.resolved, err = s.root.Resolve(nil)
	return s, err
}

// Declares reports whether name is a top-level property.
func (s *Schema) Declares(name string) bool { return s.root.Properties[name] != nil }

// Requires reports whether name is a required top-level property.
func (s *Schema) Requires(name string) bool { return slices.Contains(s.root.Required, name) }

// JSON returns the schema as compact JSON.
func (s *Schema) JSON() json.RawMessage { return s.text }

// Listed returns the schema without the hide properties, and with the optional ones not required.
func (s *Schema) Listed(hide, optional []string) json.RawMessage {
	root := s.root
	root.Properties = map[string]*jsonschema.Schema{}
	for name, p := range s.root.Properties {
		if !slices.Contains(hide, name) {
			root.Properties[name] = p
		}
	}
	root.Required = slices.DeleteFunc(slices.Clone(root.Required), func(name string) bool {
		return slices.Contains(hide, name) || slices.Contains(optional, name)
	})
	text, _ := json.Marshal(root)
	return text
}

// Prepare gives o its defaults and validates it.
func (s *Schema) Prepare(o *Object) error {
	if err := o.RefuseLookalikes(slices.Collect(maps.Keys(s.root.Properties))); err != nil {
		return err
	}
	before := string(o.Canonical())
	if err := s.resolved.ApplyDefaults(&o.members); err != nil {
		return errors.New("the tool's defaults cannot be applied")
	}
	if before != string(o.Canonical()) {
		o.raw = nil
	}
	return s.validate(o)
}

func (s *Schema) validate(o *Object) error {
	var value any
	if json.Unmarshal(o.Bytes(), &value) != nil || s.resolved.Validate(value) != nil {
		return errors.New("the arguments do not match the schema")
	}
	return nil
}

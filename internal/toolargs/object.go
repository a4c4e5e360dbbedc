// Package toolargs parses, completes and validates the arguments of a tool call.
package toolargs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Limits bounds what [Parse] accepts.
type Limits struct{ Bytes, Depth int }

// An Object is a call's parsed arguments, for one goroutine at a time.
type Object struct {
	raw     []byte // nil once changed
	members map[string]any
}

// Parse reads a JSON object strictly. Absent and null arguments read as {}.
func Parse(raw []byte, limits Limits) (*Object, error) {
	if limits.Bytes > 0 && len(raw) > limits.Bytes {
		return nil, fmt.Errorf("the arguments exceed %d bytes; send less", limits.Bytes)
	}
	if text := string(bytes.TrimSpace(raw)); text == "" || text == "null" {
		raw = []byte("{}")
	}
	o := &Object{raw: raw}
	dec := json.NewDecoder(bytes.NewReader(raw))
	dec.UseNumber()
	if !utf8.Valid(raw) || !json.Valid(raw) || dec.Decode(&o.members) != nil {
		return nil, errors.New("the arguments must be a JSON object")
	}
	if limits.Depth <= 0 {
		limits.Depth = 64
	}
	return o, checkKeys(json.NewDecoder(bytes.NewReader(raw)), limits.Depth)
}

func checkKeys(dec *json.Decoder, depth int) error {
	open, err := dec.Token()
	if err != nil {
		return errors.New("the arguments hold a number that is out of range")
	}
	if open != json.Delim('{') && open != json.Delim('[') {
		return nil
	}
	if depth == 0 {
		return errors.New("the arguments are nested too deeply")
	}
	seen := map[string]bool{}
	for dec.More() {
		if open == json.Delim('{') {
			token, _ := dec.Token()
			key, _ := token.(string)
			folded := strings.ToUpper(strings.ToLower(key))
			if seen[folded] {
				return fmt.Errorf("key %.64q appears twice; send it once", key)
			}
			seen[folded] = true
		}
		if err := checkKeys(dec, depth-1); err != nil {
			return err
		}
	}
	_, err = dec.Token()
	return err
}

// Has reports whether the member is present, even as null.
func (o *Object) Has(name string) bool { _, ok := o.members[name]; return ok }

// IsNull reports whether the member is present and null.
func (o *Object) IsNull(name string) bool { return o.Has(name) && o.members[name] == nil }

// String returns the member if it is a JSON string.
func (o *Object) String(name string) (string, bool) { s, ok := o.members[name].(string); return s, ok }

// Set overwrites or adds a string member.
func (o *Object) Set(name, value string) { o.members[name], o.raw = value, nil }

// Delete removes a member.
func (o *Object) Delete(name string) {
	if o.Has(name) {
		delete(o.members, name)
		o.raw = nil
	}
}

// RefuseLookalikes refuses a key that equals one of fields only under case folding.
func (o *Object) RefuseLookalikes(fields []string) error {
	for key := range o.members {
		for _, field := range fields {
			if key != field && strings.EqualFold(key, field) {
				return fmt.Errorf("key %.64q must be spelled %.64q", key, field)
			}
		}
	}
	return nil
}

// Bytes returns what the handler gets.
func (o *Object) Bytes() json.RawMessage {
	if o.raw == nil {
		o.raw = o.Canonical()
	}
	return o.raw
}

// Canonical returns the arguments with sorted keys and no spaces.
func (o *Object) Canonical() []byte { b, _ := json.Marshal(o.members); return b }

// Map returns a copy of the arguments, with json.Number for numbers.
func (o *Object) Map() (m map[string]any) {
	dec := json.NewDecoder(bytes.NewReader(o.Bytes()))
	dec.UseNumber()
	_ = dec.Decode(&m)
	return m
}

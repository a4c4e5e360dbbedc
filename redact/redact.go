// Package redact masks secrets and personal data in JSON and in text.
package redact

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Mask stands in for a masked value.
const Mask = "[REDACTED]"

// Config says what to mask. The zero Config masks secrets and personal data.
type Config struct {
	KeepPersonal bool       // mask secrets only
	Fields       []string   // more field names to mask
	Detectors    []Detector // the user's own
	Key          []byte     // keyed mode
}

// A Detector returns the [start, end) byte ranges of text to mask.
type Detector func(text string) [][]int

// A Redactor masks values. It is immutable and safe for concurrent use.
type Redactor struct {
	personal       bool
	fields, values []string
	detectors      []Detector
}

var (
	secrets = regexp.MustCompile(`(mcpsafe_[0-9a-f]{64})|://[^/:@\s]*:([^/@\s]+)@|Bearer (\S{8,})|(?i:password|secret|token)=(\S+)`)
	emails  = regexp.MustCompile(`[\w.+-]+@[\w-]+\.[\w.]+`)
	fold    = strings.NewReplacer("_", "", "-", "", " ", "")
)

// New returns a Redactor for cfg.
func New(cfg Config) (*Redactor, error) {
	if slices.ContainsFunc(cfg.Detectors, func(d Detector) bool { return d == nil }) {
		return nil, errors.New("redact: Config.Detectors holds nil")
	}
	r := &Redactor{personal: !cfg.KeepPersonal, detectors: slices.Clone(cfg.Detectors)}
	return r.WithFields("password", "secret", "token", "apikey", "privatekey", "authorization").WithFields(cfg.Fields...), nil
}

// WithFields returns r plus more field names.
func (r *Redactor) WithFields(names ...string) *Redactor {
	c := *r
	c.fields = slices.Concat(r.fields, names)
	return &c
}

// SecretsOnly returns r without the built-in personal data set.
func (r *Redactor) SecretsOnly() *Redactor {
	c := *r
	c.personal = false
	return &c
}

// WithValues returns r plus literal values of at least four bytes.
func (r *Redactor) WithValues(values ...string) *Redactor {
	c := *r
	c.values = slices.Concat(r.values, values)
	return &c
}

// Values returns the values in doc that r masks by field name.
func (r *Redactor) Values(doc []byte) []string {
	var found []string
	r.document(doc, &found)
	return found
}

// JSON returns doc, masked.
func (r *Redactor) JSON(doc []byte) []byte { return r.document(doc, new([]string)) }

func (r *Redactor) document(doc []byte, found *[]string) []byte {
	var v any = string(doc)
	valid := json.Valid(doc)
	if valid {
		d := json.NewDecoder(bytes.NewReader(doc))
		d.UseNumber()
		_ = d.Decode(&v)
	}
	before, _ := json.Marshal(v)
	after, _ := json.Marshal(r.walk(v, found))
	if valid && bytes.Equal(before, after) {
		return doc
	}
	return after
}

func (r *Redactor) walk(v any, found *[]string) any {
	switch v := v.(type) {
	case string:
		return r.Text(v)
	case []any:
		for i := range v {
			v[i] = r.walk(v[i], found)
		}
	case map[string]any:
		for k := range v {
			name := strings.ToLower(fold.Replace(k))
			if !slices.ContainsFunc(r.fields, func(f string) bool { return strings.HasSuffix(name, strings.ToLower(fold.Replace(f))) }) {
				v[k] = r.walk(v[k], found)
				continue
			}
			if s, ok := v[k].(string); ok {
				*found = append(*found, s)
			}
			v[k] = Mask
		}
	}
	return v
}

// Text returns s, masked.
func (r *Redactor) Text(s string) string {
	for _, v := range r.values {
		if len(v) >= 4 {
			s = strings.ReplaceAll(s, v, Mask)
		}
	}
	for _, m := range slices.Backward(secrets.FindAllStringSubmatchIndex(s, -1)) {
		for i := 2; i < len(m); i += 2 {
			if m[i] >= 0 {
				s = s[:m[i]] + Mask + s[m[i+1]:]
			}
		}
	}
	if r.personal {
		s = emails.ReplaceAllString(s, Mask)
	}
	for _, d := range r.detectors {
		for _, m := range slices.Backward(d(s)) {
			s = s[:m[0]] + Mask + s[m[1]:]
		}
	}
	return s
}

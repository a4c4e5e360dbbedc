package toolargs

import (
	"maps"
	"slices"
	"strings"
)

// A Condition is a policy's schema for arguments.
type Condition struct{ schema *Schema }

// A ConditionError says where a condition is wrong.
type ConditionError struct {
	Path    []string
	Message string
}

func (e *ConditionError) Error() string { return strings.Join(e.Path, ".") + ": " + e.Message }

// CompileCondition prepares a condition. Every property it names is required.
func CompileCondition(schema map[string]any) (*Condition, error) {
	s, err := Compile(requireAll(schema))
	if err != nil {
		return nil, &ConditionError{Message: err.Error()}
	}
	return &Condition{s}, nil
}

func requireAll(schema map[string]any) map[string]any {
	properties, ok := schema["properties"].(map[string]any)
	if !ok {
		return schema
	}
	schema, properties = maps.Clone(schema), maps.Clone(properties)
	for name, p := range properties {
		if p, ok := p.(map[string]any); ok {
			properties[name] = requireAll(p)
		}
	}
	schema["properties"], schema["required"] = properties, slices.Sorted(maps.Keys(properties))
	return schema
}

// Check returns nil if the arguments match.
func (c *Condition) Check(o *Object) error { return c.schema.validate(o) }

// RefuseLookalikes refuses keys that equal a named property only under case folding.
func (c *Condition) RefuseLookalikes(o *Object) error {
	return o.RefuseLookalikes(c.schema.root.Required)
}

// MissingFrom returns the first named property that s lacks, or "".
func (c *Condition) MissingFrom(s *Schema) string {
	for _, name := range c.schema.root.Required {
		if !s.Declares(name) {
			return name
		}
	}
	return ""
}

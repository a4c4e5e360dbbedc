package middleware

import (
	"bytes"
	"encoding/json"

	"github.com/mcpsafe/mcpsafe/redact"
)

// allowMasks loosens an output schema so that masked results still match it.
// Clients check, and throw away a result that does not.
func allowMasks(schema json.RawMessage, redactor *redact.Redactor) (json.RawMessage, error) {
	generic, err := decodeExact(schema)
	if err != nil {
		return nil, err
	}
	loosen(generic, redactor)
	return json.Marshal(generic)
}

func loosen(node any, redactor *redact.Redactor) {
	if list, ok := node.([]any); ok {
		for _, item := range list {
			loosen(item, redactor)
		}
	}
	schema, _ := node.(map[string]any)
	for keyword, value := range schema {
		switch keyword {
		case "format", "pattern", "minLength", "maxLength", "uniqueItems", "propertyNames",
			// A mask can change which way these go.
			"not", "if", "then", "else", "contains", "minContains", "maxContains",
			"dependencies", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems":
			delete(schema, keyword)
		case "properties", "patternProperties", "$defs", "definitions":
			members, _ := value.(map[string]any)
			for name, member := range members {
				if keyword == "properties" && masksField(redactor, name) {
					members[name] = map[string]any{"description": "Its value is masked as " + redact.Mask + "."}
				}
				loosen(member, redactor)
				if keyword == "patternProperties" || isNumeric(members[name]) && masksBesideALabel(redactor, name) {
					members[name] = orMask(member)
				}
			}
		case "additionalProperties":
			loosen(value, redactor)
			schema[keyword] = orMask(value)
		case "items", "prefixItems", "additionalItems", "allOf", "anyOf", "oneOf":
			loosen(value, redactor)
		}
	}
	for _, keyword := range []string{"oneOf", "enum", "const"} {
		if value, ok := schema[keyword]; ok {
			// Loosened branches can overlap, and a value that matches two fails oneOf.
			choices := value
			if keyword != "oneOf" {
				choices = []any{map[string]any{keyword: value}, map[string]any{"type": "string", "pattern": "REDACTED"}}
			}
			all, _ := schema["allOf"].([]any)
			schema["allOf"] = append(all, map[string]any{"anyOf": choices})
			delete(schema, keyword)
		}
	}
}

// orMask is for a map's values: any of its keys may be one whose value is masked.
func orMask(schema any) any {
	if _, ok := schema.(map[string]any); !ok {
		return schema
	}
	return map[string]any{"anyOf": []any{schema, map[string]any{"type": "string"}}}
}

func masksField(redactor *redact.Redactor, name string) bool {
	return masksAny(redactor, map[string]string{name: "a value"})
}

// masksBesideALabel reports whether a sibling can name the field a secret, as in {"name": "pin", "value": 1234}.
func masksBesideALabel(redactor *redact.Redactor, name string) bool {
	return masksAny(redactor, map[string]string{"name": "password", name: "a value"})
}

func isNumeric(node any) bool {
	schema, _ := node.(map[string]any)
	return schema["type"] == "integer" || schema["type"] == "number"
}

func masksAny(redactor *redact.Redactor, fields map[string]string) bool {
	probe, err := json.Marshal(fields)
	return err != nil || !bytes.Equal(redactor.JSON(probe), probe)
}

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
		case "format", "pattern", "minLength", "maxLength", "uniqueItems":
			delete(schema, keyword)
		case "properties", "patternProperties", "$defs", "definitions":
			members, _ := value.(map[string]any)
			for name, member := range members {
				if keyword == "properties" && masksField(redactor, name) {
					members[name] = map[string]any{"description": "Its value is masked as " + redact.Mask + "."}
				}
				loosen(member, redactor)
			}
		case "additionalProperties":
			// Any of a map's keys may be one whose value is masked.
			if member, ok := value.(map[string]any); ok && member["type"] != "string" {
				loosen(member, redactor)
				schema[keyword] = map[string]any{"anyOf": []any{member, map[string]any{"type": "string"}}}
			} else {
				loosen(value, redactor)
			}
		case "items", "prefixItems", "allOf", "anyOf", "oneOf", "then", "else":
			loosen(value, redactor)
		}
	}
}

func masksField(redactor *redact.Redactor, name string) bool {
	probe, err := json.Marshal(map[string]string{name: "a value"})
	return err != nil || !bytes.Equal(redactor.JSON(probe), probe)
}

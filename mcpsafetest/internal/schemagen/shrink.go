package schemagen

import (
	"maps"
	"math"
	"slices"
)

// Smaller returns the valid arguments that are one step simpler.
func (s *Schema) Smaller(arguments Object) (valid []Object) {
	for _, value := range smaller(arguments) {
		if s.Check(asNode(value)) == nil {
			valid = append(valid, asNode(value))
		}
	}
	return valid
}

// smaller returns what is strictly simpler than value, the boldest steps first. It shares the unchanged parts.
func smaller(value any) (steps []any) {
	switch value := value.(type) {
	case bool:
		if value {
			steps = append(steps, false)
		}
	case float64:
		whole := math.Trunc(value)
		if whole != value {
			steps = append(steps, whole+0)
		}
		for cut := whole; cut != 0 && len(steps) < 64; cut = math.Trunc(cut / 2) {
			if whole-cut != whole {
				steps = append(steps, whole-cut)
			}
		}
	case string:
		runes := []rune(value)
		for cut := len(runes); cut > 0; cut /= 2 {
			steps = append(steps, string(runes[:len(runes)-cut]))
		}
	case []any:
		for i := range value {
			steps = append(steps, slices.Delete(slices.Clone(value), i, i+1))
		}
		for i, item := range value {
			for _, step := range smaller(item) {
				steps = append(steps, slices.Replace(slices.Clone(value), i, i+1, step))
			}
		}
	case Object:
		for _, name := range sortedKeys(value) {
			without := maps.Clone(value)
			delete(without, name)
			steps = append(steps, without)
		}
		for _, name := range sortedKeys(value) {
			for _, step := range smaller(value[name]) {
				with := maps.Clone(value)
				with[name] = step
				steps = append(steps, with)
			}
		}
	}
	return steps
}

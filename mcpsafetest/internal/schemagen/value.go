package schemagen

import (
	"math"
	"math/rand"
	"reflect"
	"slices"
	"strconv"
)

const (
	// Beyond optionalDepth only what is required is given, which ends most recursive schemas.
	optionalDepth = 5
	maxDepth      = 32
	maxValues     = 5000
)

type generator struct {
	*Schema
	*rand.Rand
	optional float64 // the chance of each optional property
	budget   int     // how many more values it may make; long text counts as several
}

// Pick returns one of the choices.
func Pick[T any](r *rand.Rand, choices ...T) T { return choices[r.Intn(len(choices))] }

func (g *generator) oneBranch(branches []any) []any { return []any{Pick(g.Rand, branches...)} }

func (g *generator) value(schema any, depth int) any {
	if g.budget--; g.budget < 0 || depth > maxDepth {
		return nil
	}
	n := g.flatten(schema, g.oneBranch)
	if values := asList(n["enum"]); len(values) > 0 {
		return Copy(Pick(g.Rand, values...))
	}
	switch g.kind(n) {
	case "null":
		return nil
	case "boolean":
		return g.Intn(2) == 0
	case "integer":
		return g.number(n, 1)
	case "number":
		return g.number(n, 0.25)
	case "array":
		return g.array(n, depth)
	case "object":
		return g.object(n, depth)
	}
	return g.text(n)
}

func (g *generator) kind(n node) any {
	kinds := asList(n["type"])
	switch {
	case len(kinds) > 1 && (g.optional == 1 || g.Intn(4) > 0):
		return Pick(g.Rand, common(kinds, []any{"boolean", "integer", "number", "array", "object", "string"}, false)...)
	case len(kinds) > 0:
		return Pick(g.Rand, kinds...)
	case n["properties"] != nil:
		return "object"
	case n["items"] != nil:
		return "array"
	case n["pattern"] != nil, n["format"] != nil:
		return "string"
	}
	return Pick(g.Rand, "string", "string", "integer", "boolean")
}

// number returns a multiple of step, or of the schema's own, and favours the bounds.
func (g *generator) number(n node, step float64) float64 {
	low, high := numberOr(n["minimum"], math.Inf(-1)), numberOr(n["maximum"], math.Inf(1))
	above, below := numberOr(n["exclusiveMinimum"], math.Inf(-1)), numberOr(n["exclusiveMaximum"], math.Inf(1))
	if multiple := numberOr(n["multipleOf"], 0); multiple > 0 && (step < 1 || multiple > 1) {
		step = multiple
	} else if width := min(high, below) - max(low, above); step < 1 && width < 1 {
		if width <= 0 {
			return low
		}
		step = width / 8
	}
	first, last := max(math.Ceil(low/step), math.Floor(above/step)+1), min(math.Floor(high/step), math.Ceil(below/step)-1)
	steps := Pick(g.Rand, first, last, first+float64(g.Intn(1000)), last-float64(g.Intn(1000)), float64(g.Intn(100)), float64(g.Intn(20_000)-5000))
	if math.Abs(steps) > 1<<52 {
		steps = float64(g.Intn(10))
	}
	// Rounding undoes the binary error of a step such as 0.01.
	number, _ := strconv.ParseFloat(strconv.FormatFloat(min(max(steps, first), last)*step, 'g', 15, 64), 64)
	return number + 0 // not minus zero
}

func (g *generator) array(n node, depth int) []any {
	prefix, rest := asList(n["prefixItems"]), n["items"]
	if tuple := asList(rest); tuple != nil {
		prefix, rest = tuple, n["additionalItems"]
	}
	length := max(numberOr(n["minItems"], 0), float64(len(prefix)))
	if depth < optionalDepth && rest != false && g.Float64() < g.optional+0.25 {
		length += float64(1 + g.Intn(2))
	}
	length = min(length, numberOr(n["maxItems"], maxValues), maxValues)
	items := []any{}
	for try := 0; len(items) < int(length) && try < 10*int(length) && g.budget >= 0; try++ {
		schema := rest
		if len(items) < len(prefix) {
			schema = prefix[len(items)]
		} else if contained, ok := n["contains"]; ok && len(items) == len(prefix) {
			schema = node{"allOf": []any{rest, contained}}
		}
		item := g.value(schema, depth+1)
		if n["uniqueItems"] != true || !slices.ContainsFunc(items, func(old any) bool { return reflect.DeepEqual(old, item) }) {
			items = append(items, item)
		}
	}
	return items
}

func (g *generator) object(n node, depth int) Object {
	object, properties := Object{}, asNode(n["properties"])
	var give func(name string)
	give = func(name string) {
		if _, given := object[name]; given {
			return
		}
		schema, declared := properties[name]
		if !declared {
			schema = n["additionalProperties"]
		}
		object[name] = g.value(schema, depth+1)
		for _, needed := range slices.Concat(asList(asNode(n["dependentRequired"])[name]), asList(asNode(n["dependencies"])[name])) {
			give(asText(needed))
		}
	}
	for _, name := range asList(n["required"]) {
		give(asText(name))
	}
	least := int(min(numberOr(n["minProperties"], 0), maxValues))
	for _, name := range sortedKeys(properties) {
		if properties[name] != false && (len(object) < least || depth < optionalDepth && g.Float64() < g.optional) {
			give(name)
		}
	}
	// An object with no declared properties is a map.
	if len(properties) == 0 && n["additionalProperties"] != false && depth > 0 && depth < optionalDepth {
		least += g.Intn(3)
	}
	for missing := least - len(object); missing > 0 && g.budget >= 0; missing-- {
		give(g.text(node{"allOf": []any{n["propertyNames"], node{"minLength": 1.0}}}))
	}
	return object
}

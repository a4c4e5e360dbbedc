// Package strictyaml reads a YAML or JSON file that a person wrote into a tree
// that knows its lines. It forgives how the file was saved, and refuses what
// could be read in two ways.
package strictyaml

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A Kind is the shape of a [Node].
type Kind int

// The kinds of node.
const (
	// Invalid stands in for a faulty value, so that the rest of the file can still be checked.
	Invalid Kind = iota
	Null
	Scalar
	List
	Mapping
)

func (k Kind) String() string {
	return [...]string{"an invalid value", "nothing", "a single value", "a list", "keys and values"}[k]
}

// A Node is a value, with its aliases and merge keys resolved.
type Node struct {
	Kind     Kind
	Line     int     // of the key, for a member of a mapping
	Key      string  // for a member of a mapping; without surrounding spaces
	Text     string  // a scalar as written, or why the node is invalid
	Children []*Node // in the file's order

	tag   string
	byKey map[string]*Node
}

// An Error is a fault at a line, or in the whole file if Line is 0.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// Child returns the member with the given key, or the item with the given index, or nil.
func (n *Node) Child(key string) *Node {
	if n.Kind != List {
		return n.byKey[key]
	}
	if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(n.Children) {
		return n.Children[i]
	}
	return nil
}

// Value returns the node as JSON data: nil, bool, string, int64, float64, []any or map[string]any.
func (n *Node) Value() (any, *Error) {
	switch n.Kind {
	case Null:
		return nil, nil
	case Scalar:
		return n.scalar()
	case List:
		items := make([]any, len(n.Children))
		for i, child := range n.Children {
			var err *Error
			if items[i], err = child.Value(); err != nil {
				return nil, err
			}
		}
		return items, nil
	case Mapping:
		members := make(map[string]any, len(n.Children))
		for _, child := range n.Children {
			var err *Error
			if members[child.Key], err = child.Value(); err != nil {
				return nil, err
			}
		}
		return members, nil
	}
	return nil, &Error{n.Line, n.Text}
}

// YAML reads 0500 as 320, and [1,000] as two numbers.
var leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]`)

func (n *Node) scalar() (any, *Error) {
	switch n.tag {
	case "!!bool":
		return strings.EqualFold(n.Text, "true"), nil
	case "!!int", "!!float":
		if leadingZero.MatchString(n.Text) {
			return nil, &Error{n.Line, fmt.Sprintf(
				"%q is ambiguous: write a number without leading zeros or commas, and text in quotes", n.Text)}
		}
		if whole, err := strconv.ParseInt(n.Text, 0, 64); err == nil {
			return whole, nil
		}
		var number float64
		err := (&yaml.Node{Kind: yaml.ScalarNode, Value: n.Text}).Decode(&number)
		if err != nil || math.IsInf(number, 0) || math.IsNaN(number) {
			return nil, &Error{n.Line, fmt.Sprintf("%q is not a finite number", n.Text)}
		}
		return number, nil
	}
	return n.Text, nil
}

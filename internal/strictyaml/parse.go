package strictyaml

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// MaxBytes is the size of the largest file.
const MaxBytes = 1 << 20

// These hold once aliases are expanded.
const (
	maxDepth         = 64
	maxNodes         = 200_000
	maxExpandedBytes = 4 * MaxBytes
)

const (
	curlyQuotes = "“”„‟‘’‚‛«»"
	curlyAdvice = `curly quotes do not quote: write straight ones (")`
)

// Parse reads one document. A fault that spoils only one value, such as a
// repeated key, is an [Invalid] node rather than an error.
func Parse(data []byte) (*Node, *Error) {
	if len(data) > MaxBytes {
		return nil, &Error{0, "the file is larger than the limit of 1 MiB"}
	}
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	document, err := readDocument(plainSpaces(text))
	if err != nil {
		return nil, err
	}
	var e expander
	root := e.expand(document, 0)
	if e.err != nil {
		return nil, e.err
	}
	return root, nil
}

func readDocument(text string) (*yaml.Node, *Error) {
	if json.Valid([]byte(text)) {
		return readJSON(text)
	}
	// YAML ends a comment at these, where an editor may show it going on.
	if i := strings.IndexAny(text, "\u0085\u2028\u2029"); i >= 0 {
		return nil, &Error{lineAt(text, i), "there is an invisible Unicode line break here: remove it"}
	}
	documents, err := readYAML(text)
	switch {
	case err != nil:
		return nil, explainSyntax(text, err)
	case len(documents) == 0:
		return nil, &Error{0, "the file is empty"}
	case len(documents) > 1:
		return nil, &Error{documents[1].Line, `a second document starts here: remove the "---" and keep one`}
	}
	return documents[0].Content[0], nil
}

// readYAML returns the first two documents that hold anything.
func readYAML(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for len(documents) < 2 {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) == 1 && document.Content[0].ShortTag() != "!!null" {
			documents = append(documents, document)
		}
	}
	return documents, nil
}

// An expander copies a YAML graph into a tree, within the limits.
type expander struct {
	nodes, bytes int
	err          *Error
}

var plainTags = []string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge"}

func (e *expander) expand(from *yaml.Node, depth int) *Node {
	node := &Node{Line: from.Line}
	if from.Kind == yaml.AliasNode {
		from = from.Alias
	}
	if !e.spend(from, depth) {
		return node
	}
	node.tag = from.ShortTag()
	first, _ := utf8.DecodeRuneInString(from.Value)
	switch {
	case !slices.Contains(plainTags, node.tag):
		node.Text = fmt.Sprintf("the tag %q is not supported: put a value that begins with ! in quotes", node.tag)
	case from.Kind == yaml.MappingNode:
		e.expandMapping(node, from, depth)
	case from.Kind == yaml.SequenceNode:
		node.Kind = List
		for _, item := range from.Content {
			node.Children = append(node.Children, e.expand(item, depth+1))
		}
	case node.tag == "!!null":
		node.Kind, node.Text = Null, from.Value
	case from.Style == 0 && strings.ContainsRune(curlyQuotes, first):
		node.Text = curlyAdvice
	default:
		node.Kind, node.Text = Scalar, from.Value
	}
	return node
}

func (e *expander) spend(from *yaml.Node, depth int) bool {
	e.nodes++
	e.bytes += len(from.Value)
	switch {
	case e.err != nil:
	case depth > maxDepth:
		e.err = &Error{from.Line, tooDeep + ", or an alias contains itself"}
	case e.nodes > maxNodes || e.bytes > maxExpandedBytes:
		e.err = &Error{from.Line, fmt.Sprintf(
			"with its aliases expanded, the file exceeds the limit of %d keys and values or 4 MiB", maxNodes)}
	}
	return e.err == nil
}

var tooDeep = fmt.Sprintf("values are nested more than %d deep", maxDepth)

func (e *expander) expandMapping(node *Node, from *yaml.Node, depth int) {
	node.Kind, node.byKey = Mapping, map[string]*Node{}
	var merge *Node
	for pair := range slices.Chunk(from.Content, 2) {
		key, member := e.expand(pair[0], depth+1), e.expand(pair[1], depth+1)
		member.Key, member.Line = strings.TrimSpace(key.Text), key.Line
		earlier := node.byKey[member.Key]
		switch {
		case key.Kind == Invalid:
			key.Key = pair[0].Value
			node.Children = append(node.Children, key)
		case key.Kind == List || key.Kind == Mapping:
			node.add(&Node{Line: key.Line, Text: "a key must be text: put one that begins with { or [ in quotes"})
		case key.tag == "!!merge" && merge != nil:
			node.add(&Node{Line: key.Line, Key: "<<", Text: "is repeated: merge several anchors with <<: [*a, *b]"})
		case key.tag == "!!merge":
			merge = member
		case earlier != nil:
			node.add(&Node{Line: key.Line, Key: member.Key, Text: fmt.Sprintf("is already set on line %d: keep one", earlier.Line)})
		default:
			node.add(member)
		}
	}
	if merge != nil {
		node.merge(merge)
	}
}

func (n *Node) add(member *Node) {
	n.Children = append(n.Children, member)
	if n.byKey[member.Key] == nil {
		n.byKey[member.Key] = member
	}
}

// merge applies a "<<" key: the mapping's own keys win, then those of the earliest source.
func (n *Node) merge(merge *Node) {
	sources := []*Node{merge}
	if merge.Kind == List {
		sources = merge.Children
	}
	for _, source := range sources {
		if source.Kind != Mapping {
			n.add(&Node{Line: merge.Line, Key: "<<", Text: "can merge only keys and values, such as *anchor"})
			continue
		}
		for _, member := range source.Children {
			if n.byKey[member.Key] == nil || member.Kind == Invalid {
				n.add(member)
			}
		}
	}
}

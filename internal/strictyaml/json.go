package strictyaml

import (
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// readJSON reads valid JSON. The YAML parser refuses some of it, such as
// surrogate pairs and a leading tab, and json.Unmarshal hides lines and repeated keys.
func readJSON(text string) (*yaml.Node, *Error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	document := new(yaml.Node)
	open := []*yaml.Node{document}
	line, offset := 1, int64(0)
	for len(open) > 1 || len(document.Content) == 0 {
		token, err := decoder.Token()
		if err != nil {
			return nil, &Error{line, err.Error()}
		}
		line += strings.Count(text[offset:decoder.InputOffset()], "\n")
		offset = decoder.InputOffset()
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node, parent := nodeOf(token), open[len(open)-1]
		node.Line = line
		parent.Content = append(parent.Content, node)
		if len(open)-1 > maxDepth {
			return nil, &Error{line, tooDeep}
		}
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
	return document.Content[0], nil
}

func nodeOf(token json.Token) *yaml.Node {
	switch token := token.(type) {
	case json.Delim:
		if token == '{' {
			return &yaml.Node{Kind: yaml.MappingNode}
		}
		return &yaml.Node{Kind: yaml.SequenceNode}
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: token}
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!float", Value: token.String()}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: fmt.Sprint(token)}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
}

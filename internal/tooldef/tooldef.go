// Package tooldef tells whether two definitions of a tool are the same.
package tooldef

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Of returns all of a tool that a model or an approver reads, in canonical form.
func Of(tool *mcp.Tool) (json.RawMessage, error) {
	read := *tool
	read.Meta, read.Icons = nil, nil
	text, err := json.Marshal(&read)
	if err != nil {
		return nil, err
	}
	return Canonical(text)
}

// Canonical sorts a definition's keys and drops its spaces. Numbers keep their text.
// Lock files and held calls depend on the result, so it may never change.
func Canonical(definition []byte) (json.RawMessage, error) {
	decoder := json.NewDecoder(bytes.NewReader(definition))
	decoder.UseNumber()
	var generic any
	if err := decoder.Decode(&generic); err != nil {
		return nil, err
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(generic); err != nil {
		return nil, err
	}
	return bytes.TrimSpace(text.Bytes()), nil
}

// Digest stands for a canonical definition.
func Digest(canonical []byte) string {
	digest := sha256.Sum256(canonical)
	return hex.EncodeToString(digest[:])
}

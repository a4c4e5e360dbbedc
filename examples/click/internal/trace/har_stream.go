package trace

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
)

const (
	// maxHARString leaves room for a body of maxBodyBytes with its escapes.
	maxHARString = 2 * maxBodyBytes
	maxHARValue  = 8 << 20
	maxHARDepth  = 200
)

var errValueTooLong = fmt.Errorf("one request or response in it is over %d MiB, not counting its body", maxHARValue>>20)

// A clipper passes JSON on with each string cut to maxHARString bytes, so that
// a decoder never holds a whole download.
type clipper struct {
	source *bufio.Reader
	budget int // what may pass before the next value begins

	inString bool
	length   int
	escape   int // how many bytes of an escape are to come; -1 just after the backslash
	dropping bool
}

func (c *clipper) Read(p []byte) (int, error) {
	if c.budget <= 0 {
		return 0, errValueTooLong
	}
	for {
		n, err := c.source.Read(p)
		kept := p[:0]
		for _, b := range p[:n] {
			if c.keeps(b) {
				kept = append(kept, b)
			}
		}
		if c.budget -= len(kept); len(kept) > 0 || err != nil || len(p) == 0 {
			return len(kept), err
		}
	}
}

func (c *clipper) keeps(b byte) bool {
	switch {
	case !c.inString:
		c.inString, c.length = b == '"', 0
		return true
	case c.escape < 0 && b == 'u':
		c.escape = 4
	case c.escape < 0:
		c.escape = 0
	case c.escape > 0:
		c.escape--
	case b == '"':
		c.inString, c.dropping = false, false
	default:
		c.dropping = c.length >= maxHARString
		if b == '\\' {
			c.escape = -1
		}
	}
	c.length++
	return !c.dropping
}

// A stream walks a JSON document of any size.
type stream struct {
	clipper *clipper
	decoder *json.Decoder
}

var errWrongShape = errors.New("wrong shape")

func newStream(source *bufio.Reader) stream {
	c := &clipper{source: source}
	return stream{c, json.NewDecoder(c)}
}

func (s stream) token() (json.Token, error) {
	s.clipper.budget = maxHARValue
	return s.decoder.Token()
}

func (s stream) decode(into any) error {
	s.clipper.budget = maxHARValue
	return s.decoder.Decode(into)
}

// each calls visit for every element of the array or object that opens next.
func (s stream) each(open json.Delim, visit func() error) error {
	if token, err := s.token(); err != nil {
		return err
	} else if token != open {
		return errWrongShape
	}
	for s.decoder.More() {
		if err := visit(); err != nil {
			return err
		}
	}
	_, err := s.token()
	return err
}

// members reads the object that opens next, and skips the members that have no reader.
func (s stream) members(readers map[string]func() error) error {
	return s.each('{', func() error {
		key, err := s.token()
		if err != nil {
			return err
		}
		if name, _ := key.(string); readers[name] != nil {
			return readers[name]()
		}
		return s.skip()
	})
}

func (s stream) skip() error {
	for depth := 0; ; {
		token, err := s.token()
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if depth > maxHARDepth {
			return fmt.Errorf("it is nested over %d levels deep", maxHARDepth)
		}
		if err != nil || depth == 0 {
			return err
		}
	}
}

package mcpsafetest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/internal/suggest"
	"github.com/mcpsafe/mcpsafe/mcpsafetest/internal/schemagen"
	"github.com/mcpsafe/mcpsafe/redact"
)

// canary looks like nothing that a detector knows, so only a field's name can get it masked.
const canary = "canary4kqzv7"

// checkSecrets plants a value in each field that seems to hold a secret, and looks for it in the trail and the log.
func (c *checker) checkSecrets(s *subject) {
	defer c.twin.locked(func() { c.twin.reply = nil })
	for _, field := range s.fields {
		if reason := c.whySecret(s, field); reason != "" {
			secret := c.secretFor(field)
			c.twin.locked(func() { c.twin.reply = func() (mcp.Result, error) { return nil, errors.New("cannot use " + secret) } })
			c.forAllCalls(c.rightfulCalls(s), planting(field, secret), leakOf(s, field, secret, reason))
		}
	}
	if !c.twin.user.cfg.AuditResults {
		return
	}
	for _, field := range s.resultFields() {
		if reason := c.whySecret(s, field); reason != "" {
			secret := c.secretFor(field)
			c.twin.locked(func() {
				c.twin.reply = func() (mcp.Result, error) {
					result := field.With(nil, secret)
					return &mcp.CallToolResult{StructuredContent: result, Content: []mcp.Content{&mcp.TextContent{Text: compact(result)}}}, nil
				}
			})
			c.forAllCalls(c.rightfulCalls(s), nil, leakOf(s, field, secret, reason))
		}
	}
}

func (s *subject) resultFields() []schemagen.Field {
	if s.Tool == nil || s.Tool.OutputSchema == nil {
		return nil
	}
	schema, err := schemagen.Compile(s.Tool.OutputSchema)
	if err != nil {
		return nil
	}
	return schema.Fields()
}

// secretFor keeps to the field's pattern where it can, since a detector of the user's may go by that.
// A value that the schema refuses does as well otherwise: refused calls are recorded too.
func (c *checker) secretFor(field schemagen.Field) string {
	r := seeded(c.seed + 1)
	for range 10 {
		if text, _ := field.Value(r, canary).(string); len(text) >= 10 && field.Keyword("enum") == nil && compact(text) == `"`+text+`"` {
			return text
		}
	}
	return canary
}

func leakOf(s *subject, field schemagen.Field, secret, reason string) func(exchange) *finding {
	return func(x exchange) *finding {
		place := ""
		for _, e := range x.entries {
			for _, name := range slices.Sorted(maps.Keys(e)) {
				if strings.Contains(e[name], secret) {
					place = cmp.Or(place, fmt.Sprintf("the audit trail, in %q", name))
				}
			}
		}
		if strings.Contains(x.log, secret) {
			place = cmp.Or(place, "the log")
		}
		if x.guard.err != nil && strings.Contains(x.guard.err.Error(), secret) {
			place = cmp.Or(place, "the text of an error")
		}
		if place == "" {
			return nil
		}
		return findingf("secret "+s.label+"."+field.String(), "%s of %s reached %s, and %s. Add sensitive: [%s] to its rule.", field, s.label, place, reason, field.Name())
	}
}

// whySecret returns the reason to take a field for a secret, or "".
func (c *checker) whySecret(s *subject, field schemagen.Field) string {
	name := field.Name()
	description, _ := field.Keyword("description").(string)
	title, _ := field.Keyword("title").(string)
	switch {
	case slices.ContainsFunc(field.Path, func(step string) bool { return among(c.opts.Secrets, step) }):
		return "Options.Secrets names it"
	case isFixed(field), injections(&s.Rule)[field.String()] != "":
		return ""
	case among(s.Rule.Sensitive, name):
		return "its rule calls it sensitive"
	case field.Keyword("writeOnly") == true, field.Keyword("format") == "password":
		return "its schema marks it as a secret"
	case field.Keyword("enum") != nil:
		return ""
	case isSecretName(name):
		return "its name is a secret's"
	case describesSecret(description), describesSecret(title):
		return "its description calls it a secret"
	}
	for _, listed := range s.Rule.Sensitive {
		if c.isMisspelling(s, listed, name) {
			return fmt.Sprintf("its rule's %q, which names no field, looks like a misspelling of it", listed)
		}
	}
	for _, other := range c.subjects {
		if description != "" && among(other.Rule.Sensitive, name) && slices.ContainsFunc(other.fields, func(same schemagen.Field) bool {
			return same.Name() == name && same.Keyword("description") == description
		}) {
			return "the same field is sensitive in " + other.label
		}
	}
	return ""
}

func (c *checker) isMisspelling(s *subject, listed, name string) bool {
	return isSlip(listed, name) && c.fieldNames[fold(listed)] == "" && !among(s.Rule.Sensitive, name)
}

// isSlip reports whether written is one letter off name. Short words are too easily alike: "pin" is no slip for "page".
func isSlip(written, name string) bool {
	return len(written) > 3 && fold(written) != "" && fold(name) != "" && fold(written)[0] == fold(name)[0] &&
		suggest.Hint(fold(written), []string{fold(name)}) != "" && differingLetters(fold(written), fold(name)) <= 1
}

// differingLetters counts the letters that one word has more of than the other, for whichever has more such.
func differingLetters(a, b string) int {
	counts := map[rune]int{}
	for _, r := range a {
		counts[r]++
	}
	for _, r := range b {
		counts[r]--
	}
	more, fewer := 0, 0
	for _, count := range counts {
		more, fewer = more+max(count, 0), fewer+max(-count, 0)
	}
	return max(more, fewer)
}

// isSecretName asks the redactor's built-in list.
func isSecretName(name string) bool {
	return !bytes.Contains(redact.Default().SecretsOnly().JSON([]byte(compact(map[string]string{name: canary}))), []byte(canary))
}

var (
	// endOfSubject cuts "the signing secret of the hook" down to what the field is.
	endOfSubject = regexp.MustCompile(`(?i)[.,;:(\n]|\s(of|for|to|that|which|with|without|used|in|on|from|by|as|if|when|is|are|such|like|returned|-)\s`)
	notASubject  = regexp.MustCompile(`(?i)\b(no|not|never|whether|which|how|what|first|last|next|one|each|every|include|show|hide|mask)\b`)
	// surelySecret leaves out the words that prose also uses otherwise, such as pass, pin and a bare token.
	surelySecret = regexp.MustCompile(`(?i)\b(password|passphrase|passcode|secret|credential|(api|access|private|secret|signing|licen[cs]e) key|(api|access|auth|bearer|refresh|session) token)s?\s*$`)
)

func describesSecret(description string) bool {
	subject := endOfSubject.Split(description+".", 2)[0]
	return len(strings.Fields(subject)) <= 5 && surelySecret.MatchString(subject) && !notASubject.MatchString(subject)
}

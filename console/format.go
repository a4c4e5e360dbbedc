package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"

	"github.com/mcpsafe/mcpsafe/internal/printable"
)

// Whatever an agent or a server wrote goes through "line", "text" or "fields",
// which make hidden characters visible. The templates then escape it.
var templateFuncs = template.FuncMap{
	"line":    func(value any) string { return printable.Line(fmt.Sprint(value)) },
	"text":    printable.Text,
	"brief":   brief,
	"fields":  fields,
	"link":    link,
	"asset":   func(name string) string { return "?asset=" + name + "&v=" + assetVersion() },
	"clock":   func(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04:05 UTC") },
	"stamp":   func(t time.Time) string { return t.UTC().Format("2 Jan 15:04:05") },
	"iso":     func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"fromNow": fromNow,
	"number":  number,
	"tone":    tone,
	"words":   func(value any) string { return strings.ReplaceAll(printable.Line(fmt.Sprint(value)), "_", " ") },
}

const briefRunes = 90

func brief(value any) string {
	runes := []rune(printable.Line(fmt.Sprintf("%.*s", briefRunes+1, value)))
	if len(runes) > briefRunes {
		return string(runes[:briefRunes]) + "…"
	}
	return string(runes)
}

// A field is one member of a JSON object, ready to read.
type field struct {
	Name, Value string
	IsText      bool // a string, shown without its quotes and escapes
	Hidden      bool // it has characters that are shown as escapes
}

// fields keeps the members' order and their numbers' text. Anything but an object is one field with no name.
func fields(document json.RawMessage) []field {
	decoder := json.NewDecoder(bytes.NewReader(document))
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return []field{newField("", document)}
	}
	var all []field
	for decoder.More() {
		var value json.RawMessage
		name, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			return []field{newField("", document)}
		}
		all = append(all, newField(fmt.Sprint(name), value))
	}
	return all
}

// maxIndented keeps deep nesting from multiplying a large value's size.
const maxIndented = 64 << 10

func newField(name string, value json.RawMessage) field {
	f := field{Name: printable.Line(name)}
	var text string
	var indented bytes.Buffer
	switch {
	case bytes.HasPrefix(value, []byte(`"`)) && json.Unmarshal(value, &text) == nil:
		f.IsText = true
	case len(value) <= maxIndented && json.Indent(&indented, value, "", "  ") == nil:
		text = indented.String()
	default:
		text = string(value)
	}
	f.Value = printable.Text(text)
	f.Hidden = f.Name != name || f.Value != strings.ReplaceAll(text, "\t", printable.Text("\t"))
	return f
}

func fromNow(t time.Time) string {
	span := time.Until(t)
	var amount string
	switch size := span.Abs(); {
	case size < time.Minute && span <= 0:
		return "just now"
	case size < time.Minute:
		amount = "under a minute"
	case size < time.Hour:
		amount = fmt.Sprintf("%d min", size.Round(time.Minute)/time.Minute)
	case size < 48*time.Hour:
		amount = fmt.Sprintf("%d h", size.Round(time.Hour)/time.Hour)
	default:
		amount = fmt.Sprintf("%d days", size.Round(day)/day)
	}
	if span < 0 {
		return amount + " ago"
	}
	return "in " + amount
}

// number groups digits in threes.
func number(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// tone picks a badge's colour. The badge's word says the same, for those who cannot see it.
func tone(word any) string {
	switch fmt.Sprint(word) {
	case "success", "succeeded", "allow", "active":
		return "good"
	case "pending", "approve", "approve_unless", "confirm", "medium", "interrupted":
		return "warn"
	case "denied", "error", "failed", "refused", "rejected", "blocked", "high", "revoked", "suspended", "definition_changed":
		return "bad"
	case "approved", "running":
		return "info"
	}
	return "plain"
}

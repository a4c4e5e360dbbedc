package mcpsafetest

import (
	"fmt"
	"math/rand"
	"slices"
	"strings"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/prop"

	"github.com/mcpsafe/mcpsafe/internal/printable"
)

// A finding is one fault. Its key is a word for its kind and then, mostly, where it is.
type finding struct{ key, text string }

func findingf(key, format string, args ...any) *finding {
	return &finding{key, fmt.Sprintf(format, args...)}
}

// isNew leaves out what has been reported or is to be ignored.
func (c *checker) isNew(f *finding) bool {
	if f != nil && slices.Contains(c.opts.UnsafeIgnore, f.key) {
		c.found[f.key] = true
	}
	return f != nil && !c.found[f.key]
}

const maxLineBytes = 2000

// report keeps a finding, with the lines that show it.
func (c *checker) report(f *finding, evidence ...string) {
	if !c.isNew(f) {
		return
	}
	c.found[f.key] = true
	lines := append([]string{fmt.Sprintf("mcpsafetest: [%s] %s", f.key, f.text)}, evidence...)
	for i, line := range lines {
		if len(line) > maxLineBytes {
			line = strings.ToValidUTF8(line[:maxLineBytes], "") + "…"
		}
		lines[i] = printable.Line(line)
	}
	c.reports = append(c.reports, strings.Join(lines, "\n  "))
}

// forAll reports the smallest case that it finds to have a fault. A case is shown as judge last described it.
func forAll[T any](c *checker, generate func(*rand.Rand) T, smaller func(T) []T, judge func(T) (*finding, string)) {
	var first *finding
	var shown string
	parameters := gopter.DefaultTestParametersWithSeed(c.seed)
	parameters.MinSuccessfulTests = c.trials
	result := prop.ForAll(func(value T) bool {
		// Shrinking must not drift to another fault.
		f, description := judge(value)
		if !c.isNew(f) || first != nil && f.key != first.key {
			return true
		}
		first, shown = f, description
		return false
	}, generator(generate, smaller)).Check(parameters)
	switch {
	case result.Error != nil:
		c.report(findingf("kit", "The check itself failed: %v", result.Error), strings.Split(string(result.ErrorStack), "\n")...)
	case first != nil:
		c.report(first, "case: "+shown, fmt.Sprintf("seed %d, trial %d, shrunk %d times", c.seed, result.Succeeded+1, result.Args[0].Shrinks))
	}
}

// forAllCalls is forAll for calls that are generated, then adjusted, sent and judged.
func (c *checker) forAllCalls(generate func(*rand.Rand) trial, adjust func(trial) trial, judge func(exchange) *finding) {
	forAll(c, generate, trial.smaller, func(tr trial) (*finding, string) {
		if adjust != nil {
			tr = adjust(tr)
		}
		x := c.call(tr)
		if f := c.judge(x); c.isNew(f) || judge == nil {
			return f, tr.String()
		}
		return judge(x), tr.String()
	})
}

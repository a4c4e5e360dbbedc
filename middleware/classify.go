package middleware

import (
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/internal/verbs"
)

var classOfEffect = [...]Class{
	verbs.Unknown: Unknown,
	verbs.Read:    Read,
	verbs.Execute: Execute,
	verbs.Create:  Create,
	verbs.Update:  Update,
	verbs.Delete:  Delete,
}

// Classify tells a tool's class from its name and its annotations, which may be nil.
//
// The name speaks through the table of verbs in docs/classes.md, matched as
// whole words in any naming style. Annotations speak when destructiveHint is
// true (at least [Update]), when readOnlyHint is true ([Read]), or else when
// destructiveHint is false (at least [Execute]). The stricter voice wins, and
// if neither speaks the class is [Unknown].
//
// A name with anything but printable ASCII in it is Unknown whatever the
// annotations say, since look-alike letters can hide a verb.
//
// Classify takes the server at its word: it cannot see what a handler does.
func Classify(name string, a *mcp.ToolAnnotations) Class {
	if !verbs.Legible(name) {
		return Unknown
	}
	// Unknown is the lowest value, so a silent voice yields to the other.
	return max(classOfEffect[verbs.Judge(name)], annotatedClass(a))
}

func annotatedClass(a *mcp.ToolAnnotations) Class {
	switch {
	case a == nil:
		return Unknown
	case a.DestructiveHint != nil && *a.DestructiveHint:
		return Update
	case a.ReadOnlyHint:
		return Read
	case a.DestructiveHint != nil:
		return Execute
	}
	return Unknown
}

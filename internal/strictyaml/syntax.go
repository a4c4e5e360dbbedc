package strictyaml

import (
	"encoding/json"
	"errors"
	"regexp"
	"sort"
	"strings"
)

var (
	parserPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	jsonStart    = regexp.MustCompile(`^\s*\{\s*"`)
	foreignLine  = regexp.MustCompile("(?m)^[ \t]*(```|//|/\\*)")
	tabIndent    = regexp.MustCompile(`^[ -]*\t`)
	leadingStar  = regexp.MustCompile(`(^|[\s,\[{])\*`)
)

// explainSyntax turns the YAML parser's error into a line and advice.
func explainSyntax(text string, err error) *Error {
	if at := foreignLine.FindStringSubmatchIndex(text); at != nil {
		mark := text[at[2]:at[3]]
		return &Error{lineAt(text, at[2]), "a line cannot begin with " + mark + ": remove Markdown fences, and begin comments with #"}
	}
	lines := strings.SplitAfter(text, "\n")
	var number int
	var message string
	var syntax *json.SyntaxError
	if jsonStart.MatchString(text) && errors.As(json.Unmarshal([]byte(text), new(any)), &syntax) {
		number = lineAt(text, len(strings.TrimRight(text[:syntax.Offset], " \n")))
		message = "this is not valid JSON: " + syntax.Error()
	} else {
		number = firstBadLine(lines)
		cause := parserPrefix.ReplaceAllString(err.Error(), "")
		message = adviceFor(cause, lines[number-1])
	}
	if line, _, _ := strings.Cut(lines[number-1], "#"); strings.ContainsAny(line, curlyQuotes) {
		message += "; " + curlyAdvice
	}
	return &Error{number, message}
}

// firstBadLine finds the shortest run of lines that fails as the whole file
// does. The parser's own number is often that of the enclosing block, or missing.
func firstBadLine(lines []string) int {
	failure := func(count int) string {
		// The parser takes a position on its first line for no position.
		if _, err := readYAML("\n" + strings.Join(lines[:count], "")); err != nil {
			return err.Error()
		}
		return ""
	}
	whole := failure(len(lines))
	return 1 + sort.Search(len(lines)-1, func(i int) bool { return failure(i+1) == whole })
}

func adviceFor(cause, line string) string {
	aboutAlias := strings.Contains(cause, "unknown anchor") || strings.Contains(cause, "alphabetic or numeric")
	switch {
	case aboutAlias && leadingStar.MatchString(line):
		return `an unquoted * is a YAML alias, and no anchor has this name: put a wildcard in quotes, such as "*"`
	case tabIndent.MatchString(line):
		return "YAML cannot be indented with tabs: use spaces"
	case strings.Contains(cause, "end of stream"):
		return "a quote that opens here is never closed"
	case strings.Contains(cause, "expected ','"):
		return cause + `: close each bracket, and put quotes around a value that has brackets, commas or quotes in it`
	case strings.Contains(cause, "expected key") || strings.Contains(cause, "not allowed in this context"):
		return cause + `: check the indentation and quotes here, and the colon on the line before`
	}
	return "this is not valid YAML: " + cause
}

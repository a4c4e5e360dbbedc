package verbs

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

var (
	effectNames = [...]string{"unknown", "read", "execute", "create", "update", "delete"}
	roleNames   = map[role]string{
		verb: "verb", verbOrNoun: "verb or noun", mostlyNoun: "mostly noun",
		action: "action", inquiry: "inquiry", report: "report",
	}
)

func TestEachWordHasOneMeaning(t *testing.T) {
	seen := make(map[string]bool)
	for _, row := range table {
		for word := range strings.FieldsSeq(row.words) {
			if seen[word] {
				t.Errorf("%q is in the table twice", word)
			}
			seen[word] = true
			if !slices.Equal(split(word), []string{word}) {
				t.Errorf("%q is not one lower-case word, so it never matches", word)
			}
		}
	}
}

func TestPublishedTableEqualsTheCode(t *testing.T) {
	doc, err := os.ReadFile("../../docs/classes.md")
	if err != nil {
		t.Fatal(err)
	}
	var want strings.Builder
	want.WriteString("| Class | Kind | Words |\n|---|---|---|\n")
	for _, row := range table {
		words := strings.Join(strings.Fields(row.words), ", ")
		fmt.Fprintf(&want, "| %s | %s | %s |\n", effectNames[row.effect], roleNames[row.role], words)
	}
	_, got, _ := strings.Cut(strings.ReplaceAll(string(doc), "\r\n", "\n"), "## The table\n\n")
	if got != want.String() {
		t.Errorf("docs/classes.md must end with this table:\n%s", want.String())
	}
}

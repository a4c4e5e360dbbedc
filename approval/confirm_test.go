package approval

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpsafe/mcpsafe/middleware"
)

func TestQuestionSaysWhatItLeavesOut(t *testing.T) {
	arguments := map[string]any{"a": strings.Repeat("é", 1000), "b": "after the long one"}
	for i := range 50 {
		arguments[fmt.Sprint("c", i)] = i
	}
	text, err := json.Marshal(arguments)
	if err != nil {
		t.Fatal(err)
	}
	got, err := question("notes", middleware.Call{Name: "deleteNote", Rule: new(middleware.DefaultRule(middleware.Delete)), Arguments: text})
	for _, want := range []string{"é [1002 more bytes are not shown]\nb: \"after the long one\"\n", "\n[2 more arguments are not shown]"} {
		if err != nil || !strings.Contains(got, want) {
			t.Errorf("the question lacks %q: %s (%v)", want, got, err)
		}
	}
}

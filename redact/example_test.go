package redact_test

import (
	"fmt"
	"log"
	"regexp"

	"github.com/mcpsafe/mcpsafe/redact"
)

func Example() {
	r, err := redact.New(redact.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", r.JSON([]byte(`{"X-Api-Key":"abc","max_tokens":100,"note":"ask bob@example.com"}`)))
	fmt.Println(r.Text("dial postgres://app:hunter2@db/notes: refused"))
	// Output:
	// {"X-Api-Key":"[REDACTED]","max_tokens":100,"note":"ask [REDACTED]"}
	// dial postgres://app:[REDACTED]@db/notes: refused
}

// An error's text often quotes an argument without naming it.
func ExampleRedactor_WithValues() {
	r, err := redact.New(redact.Config{Fields: []string{"diagnosis"}})
	if err != nil {
		log.Fatal(err)
	}
	arguments := []byte(`{"ward":4,"diagnosis":"hay fever"}`)
	fmt.Println(r.WithValues(r.Values(arguments)...).Text(`no code for "hay fever"`))
	// Output: no code for "[REDACTED]"
}

func ExamplePattern() {
	r, err := redact.New(redact.Config{
		Detectors: []redact.Detector{redact.Pattern(regexp.MustCompile(`badge (\d+)`))},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Text("badge 4471 opened door 12"))
	// Output: badge [REDACTED] opened door 12
}

func ExampleConfig_keyed() {
	r, err := redact.New(redact.Config{Key: []byte("use 32 random bytes in real life")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Text("from bob@example.com"))
	fmt.Println(r.Text("to bob@example.com"))
	// Output:
	// from [REDACTED:wnk@iwwwhge.whu#7ba71c43b89f]
	// to [REDACTED:wnk@iwwwhge.whu#7ba71c43b89f]
}

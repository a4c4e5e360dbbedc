package redact

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

func TestNewNamesTheFieldAtFault(t *testing.T) {
	for want, cfg := range map[string]Config{
		"Config.Key":          {Key: []byte("short")},
		"Config.Fields[1]":    {Fields: []string{"a", ""}},
		"Config.Detectors[0]": {Detectors: []Detector{Pattern(nil)}},
	} {
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func TestLiteralValuesAreMaskedInEverySpelling(t *testing.T) {
	base := mustNew(t, Config{})
	for _, value := range []string{"open sesame", "a\"b\\c\n<é>😀\x01", `50%41 "off"`, `{"a":"b"}`} {
		r := base.WithValues(value)
		asJSON, _ := json.Marshal(value)
		for _, quoted := range []string{`"` + value + `"`, strconv.Quote(value), strconv.QuoteToASCII(value), string(asJSON), `"` + url.QueryEscape(value) + `"`} {
			checkText(t, r, `bad "«`+quoted[1:len(quoted)-1]+`»" here`)
		}
		checkText(t, r, "«"+value+"»")
		checkJSON(t, r, "["+string(asJSON)+"]", `["█"]`)
	}
	checkJSON(t, base.WithValues("98765"), `{"98765":98765}`, `{"█":"█"}`)
	checkText(t, base.WithValues("", "abc", "Bearer wxyz", "DACT"), "abc «wxyz» [REDACTED]")
	checkText(t, base, "open sesame")
}

func TestValuesListsWhatNamesMask(t *testing.T) {
	r := mustNew(t, Config{Fields: []string{"patient"}})
	got := r.Values([]byte(`{"password":"a\"bcd","patient":{"name":"Alice","ward":[12345,"abc",true]},"note":"visible",
		"body":"{\"token\":\"inner\"}","cmd":"run --token=flagged","secret":"[REDACTED]","pwd":"Alice"}`))
	if want := []string{`a"bcd`, "Alice", "12345", "inner", "flagged"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	var many []int
	for i := range 2 * maxValues {
		many = append(many, 10000+i)
	}
	doc, _ := json.Marshal(map[string]any{"patient": many})
	got = r.Values(doc)
	clear(doc)
	if len(got) != maxValues || got[0] != "10000" {
		t.Errorf("got %d values from %q, want %d from 10000", len(got), got[0], maxValues)
	}
}

func TestDerivedRedactorsShareNothing(t *testing.T) {
	// Growing in two steps leaves spare capacity, which siblings must not share.
	base := mustNew(t, Config{}).WithFields("a", "b").WithFields("c").WithValues("1111", "2222").WithValues("3333")
	first := base.WithFields("first").WithValues("one1")
	base.WithFields("second").WithValues("two2")
	checkText(t, first, "first=«x» second=y «one1» two2")
}

func TestUserDetectors(t *testing.T) {
	r := mustNew(t, Config{Detectors: []Detector{
		Pattern(regexp.MustCompile(`badge (\d+)|EMP-\d+|^777\d+$`)),
		Pattern(regexp.MustCompile(`[A-Z]{8}`)),
	}}).SecretsOnly()
	checkText(t, r, "badge «42» of «EMP-7», «ABCDEFGH»")
	checkJSON(t, r, `{"EMP-1":["\u0045MP-2",7771]}`, `{"█":["█","█"]}`)
}

func TestAFaultyDetectorMasksTheWholeValue(t *testing.T) {
	for _, fault := range []func() [][]int{
		func() [][]int { panic("broken") },
		func() [][]int { return [][]int{{0, 1000}} },
		func() [][]int { return [][]int{{-1, 1}} },
		func() [][]int { return [][]int{{2, 1}} },
		func() [][]int { return [][]int{{1}} },
	} {
		r := mustNew(t, Config{Detectors: []Detector{func(text string) [][]int {
			if strings.Contains(text, "7") {
				return fault()
			}
			return nil
		}}})
		checkText(t, r, "«room 7 is free»", "room 8 is free")
		checkJSON(t, r, `["room 7",7,8]`, `["█","█",8]`)
	}
}

func TestAnInternalFaultMasksEverything(t *testing.T) {
	var broken *Redactor
	checkText(t, broken, "«plain words»")
	checkJSON(t, broken, `{"a":1}`, `"█"`)
	if got := broken.Values([]byte(`{"a":1}`)); got != nil {
		t.Errorf("got %q", got)
	}
}

func TestADetectorCannotSplitACharacterOrSeeItsTextChange(t *testing.T) {
	var kept string
	r := mustNew(t, Config{Detectors: []Detector{func(text string) [][]int {
		if !strings.HasPrefix(text, "€") {
			return nil
		}
		kept = text
		return [][]int{{1, 2}}
	}}})
	checkJSON(t, r, `["\u20ac5","\u0061bcd"]`, `["█5","\u0061bcd"]`)
	if kept != "€5" {
		t.Errorf("the detector's text became %q", kept)
	}
}

func TestKeyedTokensKeepShapeAndCorrelate(t *testing.T) {
	r := mustNew(t, Config{Key: testKey})
	token := r.Text("Al1ce@example.com")
	if !regexp.MustCompile(`^\[REDACTED:[A-Z][a-z]\d[a-z]{2}@[a-z]{7}\.[a-z]{3}#[0-9a-f]{12}\]$`).MatchString(token) {
		t.Fatalf("token %s has the wrong shape", token)
	}
	checkJSON(t, r, `{"password":"Al1ce@example.com","a":"to Al1ce\u0040example.com"}`, `{"password":"`+token+`","a":"to `+token+`"}`)
	otherKey := mustNew(t, Config{Key: []byte("another secret key")})
	if r.Text("Al2ce@example.com") == token || otherKey.Text("Al1ce@example.com") == token {
		t.Error("another value or key gave the same token")
	}
	if got := r.Text("password=-.-_"); strings.Contains(got, "-.-_") {
		t.Errorf("a value of separators alone shows in %s", got)
	}
	if got := r.Text("password=" + noise + noise); len(got) > 100 {
		t.Errorf("a token has %d bytes", len(got))
	}
}

func TestAForgedTokenIsMasked(t *testing.T) {
	forged := `{"password":"[REDACTED:hunter2#000000000000]"}`
	if got := mustNew(t, Config{Key: testKey}).JSON([]byte(forged)); strings.Contains(string(got), "hunter2") {
		t.Errorf("got %s", got)
	}
}

func TestCleanInputCostsNoAllocation(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools at random")
	}
	r := mustNew(t, Config{Fields: []string{"diagnosis"}, Key: testKey}).WithValues(ownKey)
	doc, _ := json.Marshal(map[string]any{"texts": cleanSamples, "nested": string(ordinaryJSON(1024))})
	allocations := testing.AllocsPerRun(20, func() {
		r.JSON(doc)
		for _, sample := range cleanSamples {
			r.Text(sample)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestConcurrentUse(t *testing.T) {
	r := mustNew(t, Config{})
	var wg sync.WaitGroup
	for n := range 8 {
		wg.Go(func() {
			for range 100 {
				checkJSON(t, r, fmt.Sprintf(`["%d\ntoken=abc"]`, n), fmt.Sprintf(`["%d\ntoken=█"]`, n))
			}
		})
	}
	wg.Wait()
}

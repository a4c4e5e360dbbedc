package redact

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

// ordinaryJSON returns about size bytes of records such as a tool returns, with nothing to mask.
func ordinaryJSON(size int) []byte {
	doc := []byte(`{"items":[`)
	for n := 0; len(doc) < size; n++ {
		doc = fmt.Appendf(doc, `{"id":"%08x-e89b-42d3-a456-4266141740ab","projectId":%d,"title":"Quarterly report %d",`+
			`"description":"The team reviewed the plan for the next release and agreed to move two items.\nSee the notes for details.",`+
			`"status":"open","createdAt":"2024-01-15T10:30:%02dZ","url":"https://example.com/projects/%d/notes?page=2",`+
			`"tags":["finance","draft"],"amount":%d.50,"archived":false},`, n*2654435761&0xffffffff, n, n, n%60, n, n*7)
	}
	return append(doc[:len(doc)-1], `],"nextPageToken":"abc123"}`...)
}

// tenExpressions is the usual way to redact, and the baseline.
var tenExpressions = []string{
	`eyJ[\w-]+\.[\w-]+\.[\w-]+`,
	`(?i)bearer\s+[\w.~+/-]+=*`,
	`\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`,
	`gh[pousr]_[A-Za-z0-9]{36}`,
	`sk-[\w-]{20,}`,
	`-----BEGIN [A-Z ]+-----`,
	`(?i)(?:password|secret|token|api_?key)"?\s*[:=]\s*\S+`,
	`[\w.+-]+@[\w-]+\.[\w.-]+`,
	`\b(?:\d[ -]?){13,19}\b`,
	`\b\d{3}-\d{2}-\d{4}\b`,
}

// BenchmarkAgainstTenExpressions alternates the two, so that both meet the same load on the machine.
func BenchmarkAgainstTenExpressions(b *testing.B) {
	var expressions []*regexp.Regexp
	for _, expression := range tenExpressions {
		expressions = append(expressions, regexp.MustCompile(expression))
	}
	r := mustNew(b, Config{})
	for _, size := range []int{1 << 10, 64 << 10} {
		b.Run(fmt.Sprintf("%dKiB", size>>10), func(b *testing.B) {
			doc := ordinaryJSON(size)
			var ours, theirs time.Duration
			for b.Loop() {
				start := time.Now()
				r.JSON(doc)
				ours += time.Since(start)
				start = time.Now()
				for _, expression := range expressions {
					expression.FindAllIndex(doc, -1)
				}
				theirs += time.Since(start)
			}
			megabytes := float64(b.N*len(doc)) / 1e6
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(megabytes/ours.Seconds(), "redact-MB/s")
			b.ReportMetric(megabytes/theirs.Seconds(), "regexp-MB/s")
			b.ReportMetric(float64(theirs)/float64(ours), "times-as-fast")
		})
	}
}

func benchmarkSizes(b *testing.B, name string, build func(size int) []byte) {
	r := mustNew(b, Config{})
	for _, size := range []int{64 << 10, 4 << 20} {
		b.Run(fmt.Sprintf("%s/%dKiB", name, size>>10), func(b *testing.B) {
			doc := build(size)
			b.SetBytes(int64(len(doc)))
			b.ReportAllocs()
			r.JSON(doc)
			for b.Loop() {
				r.JSON(doc)
			}
		})
	}
}

func BenchmarkOrdinary(b *testing.B) {
	benchmarkSizes(b, "clean", ordinaryJSON)
	benchmarkSizes(b, "secrets", func(size int) []byte {
		return []byte(strings.NewReplacer(`"status"`, `"password"`, "the notes", "bob@example.com").Replace(string(ordinaryJSON(size))))
	})
}

// BenchmarkHostile repeats what makes each detector start and then read far.
// The cost is linear if both sizes run at about the same speed.
func BenchmarkHostile(b *testing.B) {
	for _, hostile := range [][2]string{
		{"jwt", "eyJ"}, {"vendor", "sk-"}, {"glued", "xoxb-"}, {"bearer", "bearer "}, {"pem", pemBegin}, {"url", "://a:"},
		{"url-slashes", "://a:b/[/"}, {"url-brackets", "[://]"}, {"at", "a@a."}, {"email", "a@b.cd "}, {"digits", "4111 "}, {"plus", "+1 "}, {"iban", "GB82 "},
		{"assign", "token="}, {"calls", "token: a(b) "}, {"quotes", `token="`}, {"brackets", "token=["}, {"block", "token: |\n"},
		{"colons", "a b c:"}, {"flags", " -p"}, {"elements", "<a "}, {"masks", "token=[REDACTED] "}, {"words", "pin_"},
		{"backslashes", `\`}, {"layers", "%252525252520"}, {"colours", "\x1b[1"},
		{"setters", `setPassword("`}, {"spoken", "token is a1a1a1a1a1a1-"},
	} {
		benchmarkSizes(b, hostile[0], func(size int) []byte {
			return appendQuoted(nil, strings.Repeat(hostile[1], size/len(hostile[1])))
		})
	}
	benchmarkSizes(b, "nesting", func(size int) []byte { return []byte(strings.Repeat("[", size)) })
	benchmarkSizes(b, "long-key", func(size int) []byte { return []byte(`{"` + strings.Repeat("pin_", size/4) + `a":1}`) })
	benchmarkSizes(b, "siblings", func(size int) []byte {
		return []byte("{" + strings.Repeat(`"value":"a@b.cd",`, size/17) + `"name":"pin"}`)
	})
}

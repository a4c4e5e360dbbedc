package release

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/mcpsafe/mcpsafe"
)

func blocksOf(t *testing.T, language string) (blocks []string) {
	readme := strings.ReplaceAll(string(must(os.ReadFile(filepath.Join(root, "README.md")))(t)), "\r\n", "\n")
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(readme, -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("the README has no %s", language)
	}
	return blocks
}

const aroundTheReadme = `package main

import (
	"context"
	"net/http"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/console"
	"github.com/mcpsafe/mcpsafe/store/sqlite"
)

func main() {}

func _(ctx context.Context, server *mcp.Server, mux *http.ServeMux) {
CODE
	_, _ = err, caller
}
`

func TestTheReadmesCodeCompiles(t *testing.T) {
	// A call that a comment offers instead is compiled too.
	code := strings.ReplaceAll(strings.Join(blocksOf(t, "go"), "\n"), "// or: ", "\n")
	dir := t.TempDir()
	source := filepath.Join(dir, "main.go")
	check(t, os.WriteFile(source, []byte(strings.Replace(aroundTheReadme, "CODE", code, 1)), 0o600))
	goCommand(t, root, "build", "-o", filepath.Join(dir, "readme"), source)
}

func TestTheReadmesPoliciesLoad(t *testing.T) {
	for _, policy := range blocksOf(t, "yaml") {
		must(mcpsafe.ParsePolicy([]byte(policy)))(t)
	}
}

var (
	codeText = regexp.MustCompile("(?s)```.*?```")
	linkText = regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)\s]*))?\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*?)\r?$`)
)

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	prose := func(path string) string { return codeText.ReplaceAllString(string(must(os.ReadFile(path))(t)), "") }
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "node_modules" {
			return filepath.SkipDir
		}
		if filepath.Ext(path) != ".md" {
			return nil
		}
		for _, link := range linkText.FindAllStringSubmatch(prose(path), -1) {
			target, anchor := path, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchorsOf(prose(target)), anchor) {
				t.Errorf("%s links to %s, which is not there", path, link[0][1:])
			}
		}
		return nil
	}))
}

func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		anchors = append(anchors, strings.Map(func(r rune) rune {
			switch {
			case r == ' ':
				return '-'
			case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
				return unicode.ToLower(r)
			}
			return -1
		}, match[1]))
	}
	return anchors
}

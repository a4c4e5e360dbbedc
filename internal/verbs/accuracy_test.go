package verbs

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
)

func TestAccuracyOnPublicServers(t *testing.T) {
	data, err := os.ReadFile("../../../shared/data/tool-names.tsv")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the list of public servers' tools is absent")
	}
	if err != nil {
		t.Fatal(err)
	}
	_, rows, _ := strings.Cut(string(data), "\n")
	var reads, writers []string
	for row := range strings.Lines(rows) {
		fields := strings.Split(row, "\t")
		if len(fields) != 4 {
			t.Fatalf("row %q lacks four fields", row)
		}
		if name, readOnly := fields[1], fields[2]; readOnly == "true" {
			reads = append(reads, name)
		} else {
			writers = append(writers, name)
		}
	}
	checkAccuracy(t, reads, writers)
}

func TestAccuracyOnModelLabelledNames(t *testing.T) {
	data, err := os.ReadFile("testdata/model-labelled.txt")
	if err != nil {
		t.Fatal(err)
	}
	byLabel := make(map[string][]string)
	for line := range strings.Lines(string(data)) {
		label, names, _ := strings.Cut(line, " ")
		byLabel[label] = append(byLabel[label], strings.Fields(names)...)
	}
	checkAccuracy(t, byLabel["read"], byLabel["write"])
}

func checkAccuracy(t *testing.T, reads, writers []string) {
	t.Helper()
	if len(reads) == 0 || len(writers) == 0 {
		t.Fatalf("got %d reads and %d writers, want some of each", len(reads), len(writers))
	}
	recognised, missed := partitionReads(reads)
	mistaken, _ := partitionReads(writers)
	t.Logf("reads recognised: %d of %d; writers classed as reads: %d of %d",
		len(recognised), len(reads), len(mistaken), len(writers))
	if len(recognised)*100 < len(reads)*85 {
		t.Errorf("under 85%% of reads are recognised; missed: %v", missed)
	}
	if len(mistaken)*100 > len(writers)*2 {
		t.Errorf("over 2%% of writers are classed as reads: %v", mistaken)
	}
}

func partitionReads(names []string) (reads, others []string) {
	for _, name := range names {
		if Judge(name) == Read {
			reads = append(reads, name)
		} else {
			others = append(others, name)
		}
	}
	return reads, others
}

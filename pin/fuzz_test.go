package pin

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func FuzzALockFileReadsBackAsItWasWritten(f *testing.F) {
	f.Add([]byte(`{"version":1,"tools":{"a":{"name":"a","description":"x\u200b<y>\ud83d\ude00","inputSchema":{"maximum":1e400}}}}`))
	f.Add([]byte("\ufeff{\"tools\":{\"\u202e\":null},\"version\":1}"))
	path := filepath.Join(f.TempDir(), "pins.json")
	f.Fuzz(func(t *testing.T, text []byte) {
		read := func(text []byte) (definitions, error) {
			if err := os.WriteFile(path, text, 0o600); err != nil {
				t.Fatal(err)
			}
			return decodeFile(path)
		}
		tools, err := read(text)
		if err != nil {
			return
		}
		written, err := indent(lockFile{fileVersion, tools})
		if err != nil {
			t.Fatal(err)
		}
		if again, err := read(written); err != nil || !reflect.DeepEqual(again, tools) {
			t.Errorf("%s was written as %s, and read as %s: %v", tools, written, again, err)
		}
	})
}

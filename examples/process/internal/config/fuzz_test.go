package config

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

func FuzzAnAcceptedFileMeansWhatItSays(f *testing.F) {
	for _, seed := range []string{
		`{"allowedExecutables": ["git"], "argumentRules": {"git": {"allow": ["log"]}}, "maxProcessLifetime": 60}`,
		`{"defaultResourceLimits": {"maxMemoryMB": 0.5, "maxCpuTime": 1e-12}, "_note": 1, "enableChroot": false}`,
		"\ufeff{\"sandbox\": {\"write\": [\"/tmp\"]},\n\"auditLogLevel\": \"warn\", \"blockShellInterpreters\": false}",
		`{"allowStdinInput": false, "allowStdinInput": true}`, `{"sandbox": null`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := Parse(data)
		if err != nil {
			return
		}
		// Parse takes the keys one by one and sorted, which must make no difference.
		want := Defaults()
		if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &want); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s reads as %+v, want %+v: %v", data, got, want, err)
		}
		for _, asked := range []Limits{got.DefaultResourceLimits, got.MaximumResourceLimits} {
			if l := asked.Convert(); (asked.MaxMemoryMB > 0) != (l.Memory > 0) || (asked.MaxCPUTime > 0) != (l.CPUTime > 0) {
				t.Errorf("the limits %+v became %+v", asked, l)
			}
		}
	})
}

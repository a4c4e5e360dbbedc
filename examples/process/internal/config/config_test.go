package config

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestWhatWouldBeIgnoredIsRefusedByName(t *testing.T) {
	cases := map[string]string{
		`{"allowedExecutable": []}`:                                       "allowedExecutable",
		`{"EnableChroot": true}`:                                          "EnableChroot",
		`{"allowStdinInput": false, "allowstdininput": true}`:             "given twice",
		`{"sandbox": {"write": [], "write": ["/"]}}`:                      "given twice",
		`{"sandbox": {"network": false}}`:                                 "network",
		`{"sandbox": null}`:                                               "sandbox",
		`{"sandbox": {"allowNetwork": true}, "blockNetworkAccess": true}`: "blockNetworkAccess",
		`{"sandbox": {"write": ["/tmp"]}, "readOnlyFilesystem": true}`:    "readOnlyFilesystem",
		`{"requireConfirmation": "yes"}`:                                  "requireConfirmation cannot be",
		`{"defaultResourceLimits": {"maxMemory": 1}}`:                     "maxMemory",
		`{"maximumResourceLimits": {"maxMemoryMB": 1e300}}`:               "maximumResourceLimits",
		`{"defaultResourceLimits": {"maxCpuTime": -1}}`:                   "defaultResourceLimits",
		`{"maxConcurrentProcesses": 0}`:                                   "maxConcurrentProcesses",
		`{"maxProcessLifetime": 99999999999}`:                             "maxProcessLifetime",
		`{"auditLogLevel": "loud"}`:                                       "auditLogLevel",
		`{"namespaces": {"pid": false, "user": true}}`:                    "namespaces",
		"{\n\n\"a\" 1}": "line 3",
		`[]`:            "not a JSON object",
		`null`:          "null",
		``:              "line 1",
	}
	for key := range unsupported {
		cases[fmt.Sprintf(`{%q: ["x"]}`, key)] = key + " is not supported"
	}
	for text, want := range cases {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestCommentsAndSettingsThatAreOffChangeNothing(t *testing.T) {
	file, err := Parse([]byte("\uFEFF" + `{"$schema": "x", "description": "y", "_why": 1, "enableChroot": false,
		"namespaces": {"pid": false}, "dropCapabilities": [], "macProfile": "", "tmpfsSize": 0}`))
	if err != nil || !reflect.DeepEqual(file, Defaults()) {
		t.Error(file, err)
	}
}

func TestUnitsAndSwitchesReachTheManager(t *testing.T) {
	file, err := Parse([]byte(`{"maxProcessLifetime": 7200, "maxTotalOutputSize": 5000, "blockShellInterpreters": false,
		"defaultResourceLimits": {"maxMemoryMB": 1e-9, "maxCpuTime": 1.5}}`))
	cfg := file.Manager()
	if err != nil || cfg.DefaultTimeout != 2*time.Hour || cfg.OutputBytes != 5000 || cfg.DefaultLimits.Memory != 1 ||
		cfg.DefaultLimits.CPUTime != 1500*time.Millisecond || !cfg.Policy.UnsafeAllowShells || cfg.Policy.UnsafeAllowSetuid {
		t.Errorf("%+v %v", cfg, err)
	}
}

func TestTheReadmeNamesEveryKey(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	var keys []string
	for field := range reflect.TypeFor[File]().Fields() {
		keys = append(keys, strings.ToLower(field.Name[:1])+field.Name[1:])
	}
	for key := range unsupported {
		keys = append(keys, key)
	}
	for _, key := range keys {
		if !strings.Contains(string(readme), "`"+key+"`") {
			t.Error(key)
		}
	}
}

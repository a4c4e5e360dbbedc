//go:build linux || darwin

package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// toolTypes has each tool's arguments; a star marks those that are required.
var toolTypes = map[string]string{
	"process_start":           "args:array captureOutput:boolean cwd:string env:object executable*:string holdStdout:boolean resourceLimits:object timeout:number",
	"process_terminate":       "force:boolean pid*:integer timeout:number",
	"process_get_stats":       "includeHistory:boolean pid*:integer",
	"process_send_stdin":      "data*:string encoding:string pid*:integer",
	"process_get_output":      "encoding:string maxBytes:integer pid*:integer stderrOffset:integer stdoutOffset:integer stream:string",
	"process_list":            "",
	"process_get_status":      "includeHistory:boolean pid*:integer",
	"process_create_group":    "name*:string pipeline:boolean",
	"process_add_to_group":    "groupId*:string pid*:integer",
	"process_terminate_group": "groupId*:string",
	"process_start_service":   "args:array cwd:string env:object executable*:string healthCheck:object name*:string resourceLimits:object restartPolicy:object",
	"process_stop_service":    "serviceId*:string",
	"process_wait":            "pid*:integer timeout:number",
	"process_wait_for_output": "offset:integer pid*:integer stream:string text:string timeout:number",
	"process_extend_timeout":  "additionalMs*:number pid*:integer",
	"process_close_stdin":     "pid*:integer",
	"process_get_service":     "serviceId*:string",
	"process_list_services":   "",
}

// discoveryFault says what is wrong with an answer to tools/list.
func discoveryFault(response object) string {
	tools := response.list("result.tools")
	if len(tools) != len(toolTypes) {
		return fmt.Sprintf("%d tools", len(tools))
	}
	for _, tool := range tools {
		properties, ok := tool.at("inputSchema.properties").(map[string]any)
		required, _ := tool.at("inputSchema.required").([]any)
		var types []string
		for name := range properties {
			kind := object(properties).text(name + ".type")
			if slices.Contains(required, any(name)) {
				name += "*"
			}
			types = append(types, name+":"+kind)
		}
		slices.Sort(types)
		want, known := toolTypes[tool.text("name")]
		if !ok || !known || strings.Join(types, " ") != want || tool.text("description") == "" || tool.text("inputSchema.type") != "object" || tool.at("inputSchema.oneOf") != nil {
			return fmt.Sprint(tool["name"], types)
		}
	}
	return ""
}

func TestInitialization(t *testing.T) {
	full(t)
	s := prepare(t, testConfig(nil)).launch()
	s.ok("process_list", nil).want(t, object{"processes": "[]"}) // before any handshake
	for range 2 {
		s.request("initialize", hello("2024-11-05", "old")).want(t, object{
			"result.protocolVersion": "2024-11-05", "result.serverInfo.name": "mcp-process", "result.serverInfo.version": "1.0.0", "result.capabilities": "map[tools:map[]]",
		})
	}
}

func TestToolDiscovery(t *testing.T) {
	full(t)
	if fault := discoveryFault(startServer(t, nil).request("tools/list", nil)); fault != "" {
		t.Error(fault)
	}
}

func TestErrorHandling(t *testing.T) {
	full(t)
	s := startServer(t, nil)
	for _, c := range []struct {
		tool       string
		arguments  object
		code, says string
	}{
		{"no_such_tool", nil, "UNKNOWN_ERROR", "unknown tool"},
		{"process_start", nil, "INVALID_ARGUMENT", `"executable" is required`},
		{"process_start", object{"executable": "echo", "args": "text"}, "INVALID_ARGUMENT", "array"},
		{"process_start", object{"executable": "echo", "captureOutput": "yes"}, "INVALID_ARGUMENT", "boolean"},
		{"process_start", object{"executable": "echo", "timeout": -1}, "INVALID_ARGUMENT", "timeout"},
		{"process_start", object{"executable": "echo", "resourceLimits": object{"maxMemory": 1}}, "INVALID_ARGUMENT", "maxMemory"},
		{"process_start", object{"executable": "echo", "cwd": "/no/such/folder"}, "SPAWN_FAILED", "missing"},
		{"process_get_status", object{"pid": "1"}, "INVALID_ARGUMENT", "pid"},
		{"process_get_output", object{"pid": 1, "encoding": "ebcdic"}, "INVALID_ARGUMENT", "encoding"},
		{"process_get_output", object{"pid": 999_999_999}, "PROCESS_NOT_FOUND", "not found"},
		{"process_terminate", object{"pid": s.cmd.Process.Pid}, "PROCESS_NOT_FOUND", "not found"},
		{"process_add_to_group", object{"pid": 999_999_999, "groupId": "x"}, "PROCESS_NOT_FOUND", "group"},
		{"process_terminate_group", object{"groupId": "x"}, "GROUP_NOT_FOUND", "not found"},
		{"process_stop_service", object{"serviceId": `password="hunter2`}, "SERVICE_NOT_FOUND", "service"},
	} {
		if message := s.fails(c.tool, c.arguments, c.code).text("message"); !strings.Contains(message, c.says) {
			t.Errorf("%s %v: %s", c.tool, c.arguments, message)
		}
	}
	for line, code := range map[string]int{"not JSON": -32700, `{"jsonrpc":"2.0"`: -32700, "{}": -32600, "[]": -32600} {
		s.send(line)
		(<-s.stray).want(t, object{"error.code": code})
	}
	s.request("no/such/method", nil).want(t, object{"error.code": -32601})
	s.ok("process_list", object{"verbose": true}).want(t, object{"ignoredArguments": "[verbose]"})
}

func TestAWholeNumberMayHaveAPointOrAnExponent(t *testing.T) {
	full(t)
	s := startServer(t, nil)
	launch := modes("say=é").with(object{"resourceLimits": object{"maxProcesses": json.Number("1e1")}})
	p := object{"pid": json.Number(fmt.Sprintf("%.1f", s.start(launch)["pid"]))}
	s.wait(p).want(t, object{"stdout": "é\n", "resourceLimits.maxProcesses": 10})
	s.fails("process_get_status", object{"pid": 1e30}, "INVALID_ARGUMENT")
	s.fails("process_get_status", object{"pid": 1.5}, "INVALID_ARGUMENT")
}

func TestAChildWithoutCaptureNeverTouchesTheProtocol(t *testing.T) {
	full(t)
	s := startServer(t, nil)
	p := s.start(modes("say=leak cat sleep").with(object{"captureOutput": false}))
	for range 10 {
		s.ok("process_get_output", p).want(t, object{"stdout": ""})
	}
	s.fails("process_send_stdin", p.with(object{"data": "x"}), "STDIN_NOT_AVAILABLE")
}

func TestTheAuditLogGoesToStderrWithoutSecrets(t *testing.T) {
	full(t)
	s := startServer(t, nil)
	p := s.start(modes("key").with(object{"env": object{"API_TOKEN": "swordfish"}}))
	s.ok("process_send_stdin", p.with(object{"data": "swordfish"}))
	s.wait(p)
	s.fails("process_start", object{"executable": "sudo"}, "SECURITY_VIOLATION")
	s.stop()
	for text, want := range map[string]bool{`"outcome":"started"`: true, `"outcome":"denied"`: true, `"cause":"exit"`: true, "swordfish": false} {
		if strings.Contains(s.stderr.String(), text) != want {
			t.Errorf("the log has %s: %v", text, !want)
		}
	}
}

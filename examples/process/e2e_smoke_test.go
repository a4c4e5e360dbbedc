//go:build linux || darwin

package main

import "testing"

// TestSmoke is all that runs under -short.
func TestSmoke(t *testing.T) {
	s := prepare(t, testConfig(nil)).launch()
	s.request("initialize", hello("2024-11-05", "smoke")).want(t, object{"result.protocolVersion": "2024-11-05", "result.serverInfo.name": "mcp-process"})
	if listed := s.request("tools/list", nil).list("result.tools"); len(listed) != len(toolTypes) {
		t.Errorf("tools/list has %d tools", len(listed))
	}
	p := s.start(object{"executable": "echo", "args": []string{"hello"}})
	s.wait(p).want(t, object{"stdout": "hello\n"})
	s.ok("process_get_status", p).want(t, object{"state": "stopped", "exitCode": 0})
	s.fails("process_get_status", object{"pid": 999_999_999}, "PROCESS_NOT_FOUND")
	s.fails("no_such_tool", nil, "UNKNOWN_ERROR")
}

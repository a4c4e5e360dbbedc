//go:build linux || darwin

package main

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestOutputCapture(t *testing.T) {
	full(t)
	s := startServer(t, object{"maxOutputBufferSize": 1000})
	p := s.start(modes("say=out warn=error"))
	s.wait(p)
	for range 2 {
		s.ok("process_get_output", p).want(t, object{"stdout": "out\n", "stderr": "error\n", "stdoutBytes": 4, "stderrBytes": 6, "stdoutPage.lossy": nil})
	}
	s.ok("process_get_output", p.with(object{"stream": "stderr", "stderrOffset": -3})).want(t, object{"stdout": nil, "stdoutBytes": 0, "stderr": "or\n"})

	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	exact := base64.StdEncoding.EncodeToString(every)
	p = s.start(modes("flood=256"))
	s.wait(p)
	s.ok("process_get_output", p.with(object{"encoding": "base64"})).want(t, object{"stdout": exact, "stdoutPage.lossy": nil})
	s.ok("process_get_output", p).want(t, object{"stdoutPage.lossy": true, "stdoutPage.base64": exact})

	p = s.start(modes("flood=5120"))
	s.wait(p)
	s.ok("process_get_output", p.with(object{"encoding": "hex", "maxBytes": 4})).want(t, object{
		"stdout": "18191a1b", "stdoutBytes": 1000, "stdoutPage.droppedBytes": 4120, "stdoutPage.offset": 4120,
		"stdoutPage.nextOffset": 4124, "stdoutPage.totalBytes": 5120, "stdoutPage.more": true,
	})
}

func TestPagesNeverSplitACharacter(t *testing.T) {
	full(t)
	s := startServer(t, nil)
	const text = "aé€😀b😀€éa\n"
	p := s.start(modes("say=" + text))
	s.wait(p)
	var read strings.Builder
	for page := (object{}); page.at("stdoutPage.more") != false; {
		page = s.ok("process_get_output", p.with(object{"maxBytes": 4, "stdoutOffset": page.number("stdoutPage.nextOffset")}))
		read.WriteString(page.text("stdout"))
	}
	if read.String() != text {
		t.Errorf("%q", read.String())
	}
}

func TestStdinInEachEncoding(t *testing.T) {
	full(t)
	s := startServer(t, nil)
	for _, c := range [][3]string{
		{"utf-8", "é", "c3a9"}, {"UTF-8", "é", "c3a9"}, {"base64", "/+8=", "ffef"}, {"base64url", "_-8", "ffef"}, {"hex", "00ff", "00ff"},
		{"latin1", "é", "e9"}, {"ascii", "a", "61"}, {"utf16le", "a😀", "61003dd800de"},
	} {
		p := s.start(modes("cat"))
		s.ok("process_send_stdin", p.with(object{"encoding": c[0], "data": c[1]})).want(t, object{"bytesWritten": len(c[2]) / 2})
		s.fails("process_send_stdin", p.with(object{"encoding": "latin1", "data": "€"}), "INVALID_ARGUMENT")
		s.ok("process_close_stdin", p)
		s.wait(p)
		s.ok("process_get_output", p.with(object{"encoding": "hex"})).want(t, object{"stdout": c[2]})
		s.ok("process_get_output", p.with(object{"encoding": c[0]})).want(t, object{"stdout": c[1]})
	}
}

func TestAChildThatDoesNotReadNeverBlocksTheServer(t *testing.T) {
	full(t)
	s := startServer(t, nil)
	megabyte := object{"data": strings.Repeat("x", 1<<20)}
	deaf, leaving := s.start(modes("sleep")), s.start(modes("key"))
	for range 4 {
		s.ok("process_send_stdin", deaf.with(megabyte))
	}
	s.fails("process_send_stdin", deaf.with(megabyte), "STDIN_WRITE_FAILED")
	s.ok("process_send_stdin", leaving.with(megabyte))
	if unsent := s.wait(leaving).number("stdinUnsentBytes"); unsent == 0 {
		t.Error("the lost input is not reported")
	}
	s.fails("process_send_stdin", leaving.with(object{"data": "x"}), "STDIN_NOT_WRITABLE")
	s.ok("process_get_status", deaf).want(t, object{"state": "running"})
}

func TestWaitingForOutput(t *testing.T) {
	full(t)
	s := startServer(t, nil)
	// The first "ready" straddles two of the server's reads.
	p := s.ready(modes("flood=65534 say=ready key say=ready-again"))
	s.ok("process_wait_for_output", p.with(object{"text": "ready", "timeout": 0})).want(t, object{"found": true, "stdoutPage.nextOffset": 65539})
	s.ok("process_wait_for_output", p.with(object{"text": "ready", "offset": 65539, "timeout": 20})).want(t, object{"found": false, "stdoutPage.closed": false})
	s.ok("process_wait_for_output", p.with(object{"offset": 999_999, "timeout": 20})).want(t, object{"found": false})
	s.ok("process_close_stdin", p)
	s.ok("process_wait_for_output", p.with(object{"text": "again", "offset": 65540})).want(t, object{"found": true, "stdout": "ready-again"})
	s.ok("process_wait_for_output", p.with(object{"stream": "stderr"})).want(t, object{"found": false, "stderrPage.closed": true})
}

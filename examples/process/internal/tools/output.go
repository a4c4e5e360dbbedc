package tools

import (
	"bytes"
	"context"
	"encoding/base64"
	"unicode/utf8"

	"github.com/mcpsafe/mcpsafe/procmgr"
)

const (
	maxPageBytes = 1 << 20
	maxOffset    = 1<<53 - 1
	scanBytes    = 64 << 10
)

var streams = map[string]procmgr.Stream{"stdout": procmgr.Stdout, "stderr": procmgr.Stderr}

type outputInput struct {
	pidInput
	Stream, Encoding           string
	StdoutOffset, StderrOffset int64
	MaxBytes                   int
}

type watchInput struct {
	pidInput
	Stream, Text string
	Offset       int64
	Timeout      millis
}

func (t *Tools) addOutput() {
	offset := integer("The byte to start at, such as the last nextOffset. A negative one counts from the end.", -maxOffset, maxOffset)
	addFor(t, "process_get_output", reads,
		"Read a process's output, which consumes nothing. stdoutPage and stderrPage say where to go on and how many bytes were dropped.", ofProcess(fields{
			"stream":       oneOf("Which to read.", "both", "stdout", "stderr"),
			"encoding":     encodingSchema("How to show the bytes. If that loses any, the page also has them as base64."),
			"stdoutOffset": offset, "stderrOffset": offset,
			"maxBytes": withDefault(integer("The most to read of each stream.", utf8.UTFMax, maxPageBytes), maxPageBytes),
		}), func(_ context.Context, p *procmgr.Process, in outputInput) (fields, error) {
			answer := fields{"stdoutBytes": 0, "stderrBytes": 0}
			for name, offset := range map[string]int64{"stdout": in.StdoutOffset, "stderr": in.StderrOffset} {
				if in.Stream == name || in.Stream == "both" {
					addPage(answer, name, p, streams[name], offset, in.MaxBytes, encodings[in.Encoding])
				}
			}
			return answer, nil
		})

	sought := text("The exact text to wait for. Without it, any output will do.")
	sought["maxLength"] = 1000
	addFor(t, "process_wait_for_output", reads,
		"Wait until a process prints a text, and get the output up to it. If found is false, the time ran out or the stream ended.", ofProcess(fields{
			"text": sought, "stream": oneOf("Which to watch.", "stdout", "stderr"), "timeout": waitSchema(),
			"offset": integer("The byte to look from, such as the last nextOffset.", 0, maxOffset),
		}), waitForOutput)
}

// addPage adds a part of a stream to an answer, in whole characters.
func addPage(answer fields, name string, p *procmgr.Process, stream procmgr.Stream, offset int64, limit int, as encoding) {
	if offset < 0 {
		offset = max(p.Output(stream, 0, 0).Total+offset, 0)
	}
	out := p.Output(stream, offset, limit)
	data := out.Data
	more := out.Offset+int64(len(data)) < out.Total
	if as.partial != nil && (more || !out.Closed) {
		data = data[:len(data)-as.partial(data)]
	}
	shown := as.encode(data)
	page := fields{
		"offset": out.Offset, "nextOffset": out.Offset + int64(len(data)), "more": more,
		"totalBytes": out.Total, "droppedBytes": out.Dropped, "closed": out.Closed,
	}
	if back, err := as.decode(shown); err != nil || !bytes.Equal(back, data) {
		page["lossy"], page["base64"] = true, base64.StdEncoding.EncodeToString(data)
	}
	answer[name], answer[name+"Bytes"], answer[name+"Page"] = shown, out.Total-out.Dropped, page
}

func waitForOutput(ctx context.Context, p *procmgr.Process, in watchInput) (fields, error) {
	waiting, cancel := context.WithTimeout(ctx, in.Timeout.duration())
	defer cancel()
	end, found := search(waiting, p, streams[in.Stream], in.Offset, []byte(in.Text))
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	answer, from := fields{"found": found}, max(in.Offset, end-tailBytes)
	addPage(answer, in.Stream, p, streams[in.Stream], from, int(end-from), utf8Encoding)
	return answer, nil
}

// search returns where the first match ends, or else where it stopped looking.
func search(ctx context.Context, p *procmgr.Process, stream procmgr.Stream, from int64, sought []byte) (end int64, found bool) {
	// What was there at the start is searched however short the wait.
	for present := p.Output(stream, 0, 0).Total; ; {
		out := p.Output(stream, from, scanBytes)
		end = out.Offset + int64(len(out.Data))
		if len(sought) == 0 && len(out.Data) > 0 {
			return min(end, out.Offset+tailBytes), true
		} else if at := bytes.Index(out.Data, sought); at >= 0 && len(sought) > 0 {
			return out.Offset + int64(at+len(sought)), true
		}
		if out.Closed && end == out.Total || end >= present && ctx.Err() != nil || p.WaitOutput(ctx, stream, max(end, from)) != nil {
			return end, false
		}
		// A match may straddle two reads.
		from = max(from, end-int64(max(len(sought)-1, 0)))
	}
}

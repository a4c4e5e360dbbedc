package tools

import (
	"bytes"
	"context"
	"unicode"
	"unicode/utf8"

	"github.com/mcpsafe/mcpsafe/procmgr"
)

type stdinInput struct {
	pidInput
	Data, Encoding string
}

func (t *Tools) addStdin() {
	addFor(t, "process_send_stdin", runs, "Queue data for a process's stdin. It never waits for the process to read; up to 4 MiB can be unread.",
		ofProcess(fields{"data": text("What to send. No newline is added."), "encoding": encodingSchema("How data stands for bytes.")}, "data"),
		func(_ context.Context, p *procmgr.Process, in stdinInput) (fields, error) {
			data, err := encodings[in.Encoding].decode(in.Data)
			if err != nil {
				return nil, invalid("correct it, or name another encoding", "data is invalid as %s", in.Encoding)
			}
			if t.file.BlockBinaryStdin && isBinary(data) {
				return nil, disabled("binary input", "blockBinaryStdin")
			}
			return fields{"bytesWritten": len(data)}, p.WriteStdin(data)
		})

	addFor(t, "process_close_stdin", arranges, "Close a process's stdin after what has been sent, so that it sees the end of its input.", ofProcess(fields{}),
		func(_ context.Context, p *procmgr.Process, _ pidInput) (fields, error) {
			return fields{}, p.CloseStdin()
		})
}

func isBinary(data []byte) bool {
	return !utf8.Valid(data) || bytes.ContainsFunc(data, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

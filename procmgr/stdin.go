package procmgr

import (
	"bytes"
	"io"
	"os"
	"sync"
)

const maxUnsent = 4 << 20

// An input is a queue in front of a process's stdin.
type input struct {
	pipe *os.File

	mu      sync.Mutex
	queue   bytes.Buffer
	waiting int // queued or being written
	sending bool
	sealed  bool
	source  func(io.Writer) // what follows the queue, in a pipeline
}

// WriteStdin queues all of data, or none, and never waits. Up to 4 MiB can be unsent.
func (p *Process) WriteStdin(data []byte) error {
	return p.changeStdin(func(in *input) error {
		if in.waiting+len(data) > maxUnsent {
			return fail(ErrStdinFull, "send less, or wait until it has read more", "process %d has %d bytes unread, and at most %d can wait", p.pid, in.waiting, maxUnsent)
		}
		in.queue.Write(data)
		in.waiting += len(data)
		return nil
	})
}

// CloseStdin ends the process's input after what is queued.
func (p *Process) CloseStdin() error {
	return p.changeStdin(func(in *input) error {
		in.sealed = true
		return nil
	})
}

func (p *Process) changeStdin(change func(*input) error) error {
	in := p.stdin
	if in == nil {
		return fail(ErrNoStdin, "start it again with its streams connected", "process %d has no stdin", p.pid)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.sealed {
		return fail(ErrStdinClosed, "start another process", "the stdin of process %d is closed or fed by a pipeline, or the process has ended", p.pid)
	}
	if err := change(in); err != nil {
		return err
	}
	if !in.sending {
		in.sending = true
		go in.send()
	}
	return nil
}

func (in *input) send() {
	in.mu.Lock()
	for in.queue.Len() > 0 {
		data := in.queue.Bytes()
		in.queue = bytes.Buffer{}
		in.mu.Unlock()
		n, err := in.pipe.Write(data)
		in.mu.Lock()
		if in.waiting -= n; err != nil {
			in.sealed, in.queue = true, bytes.Buffer{}
		}
	}
	in.sending = false
	sealed, source := in.sealed, in.source
	in.mu.Unlock()
	if source != nil {
		source(in.pipe)
	}
	if sealed {
		in.pipe.Close()
	}
}

// abandon is for a process that has ended. It fails a write that is under way.
func (in *input) abandon() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.sealed = true
	in.pipe.Close()
}

func (in *input) unsent() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.waiting
}

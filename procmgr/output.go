package procmgr

import (
	"context"
	"os"
	"sync"
	"time"
)

// A Stream is one of a process's two outputs.
type Stream int

// The streams.
const (
	Stdout Stream = iota
	Stderr
)

// Output is a part of a stream. Offsets count bytes from the first that the process wrote.
type Output struct {
	Data []byte
	// Offset is where Data starts. It is past the one asked for if that has been dropped.
	Offset int64
	// The bytes before Dropped are gone, and those from there to Total can be read.
	Dropped, Total int64
	// Closed says that Total is final.
	Closed bool
}

// Output returns up to limit bytes of a stream, exactly as written. It consumes nothing.
func (p *Process) Output(from Stream, offset int64, limit int) Output {
	return p.streams[from].read(offset, limit)
}

// WaitOutput waits until a stream has bytes from offset on, or is closed.
func (p *Process) WaitOutput(ctx context.Context, from Stream, offset int64) error {
	if !p.streams[from].wait(ctx.Done(), offset) {
		return ctx.Err()
	}
	return nil
}

const (
	pageBytes = 4 << 10
	readBytes = 32 << 10
	// holdBytes is how far a writer may be ahead of the next process in its pipeline.
	holdBytes = 256 << 10
	notHeld   = 1<<63 - 1
)

type page [pageBytes]byte

// Pages are reused, so a flood of output makes no garbage.
var (
	sparePages   = sync.Pool{New: func() any { return new(page) }}
	spareBuffers = sync.Pool{New: func() any { return new([readBytes]byte) }}
)

// outputs is the budget that all streams share. Its lock covers them too.
type outputs struct {
	streamBytes int64
	maxPages    int

	mu      sync.Mutex
	pages   int
	holders map[*stream]bool
}

func newOutputs(streamBytes, totalBytes int) *outputs {
	return &outputs{streamBytes: int64(streamBytes), maxPages: max(totalBytes/pageBytes, 1), holders: map[*stream]bool{}}
}

type stream struct {
	all     *outputs
	pipe    *os.File
	drained chan struct{}

	pages      []*page // the first holds the byte at start
	start, end int64
	held       int64 // nothing is dropped from this offset on
	piped      bool
	finishing  bool
	changed    chan struct{} // made by a waiter
}

func (o *outputs) newStream(hold bool) *stream {
	s := &stream{all: o, drained: make(chan struct{}), held: notHeld}
	if hold {
		s.held = 0
	}
	return s
}

func (s *stream) capture(pipe *os.File) {
	if s.pipe = pipe; pipe == nil {
		close(s.drained)
		return
	}
	go func() {
		defer close(s.drained)
		defer pipe.Close()
		buffer := spareBuffers.Get().(*[readBytes]byte)
		defer spareBuffers.Put(buffer)
		for {
			n, err := pipe.Read(buffer[:])
			if s.append(buffer[:n]); err != nil {
				return
			}
		}
	}()
}

func (s *stream) append(data []byte) {
	o := s.all
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(data) > 0 {
		if s.end%pageBytes == 0 || len(s.pages) == 0 {
			s.pages, o.holders[s] = append(s.pages, sparePages.Get().(*page)), true
			o.pages++
		}
		n := copy(s.pages[len(s.pages)-1][s.end%pageBytes:], data)
		data, s.end = data[n:], s.end+int64(n)
	}
	s.trim()
	for s.end-s.held >= holdBytes && !s.finishing {
		changed := s.nextChange()
		o.mu.Unlock()
		<-changed
		o.mu.Lock()
	}
}

// trim applies both budgets, and wakes whoever waits for a change.
func (s *stream) trim() {
	o := s.all
	s.dropBefore(min(s.end-o.streamBytes, s.held))
	for o.pages > o.maxPages {
		var fullest *stream
		var most int64
		over := int64(o.pages-o.maxPages) * pageBytes
		for other := range o.holders {
			// Held bytes do not count, or one stalled pipeline could crowd out everyone's output.
			over -= max(other.end-other.held, 0)
			if spare := min(other.end, other.held) - other.start; spare > most {
				fullest, most = other, spare
			}
		}
		if fullest == nil || over <= 0 {
			break
		}
		fullest.dropBefore(fullest.start + min(most, (over+pageBytes-1)/pageBytes*pageBytes))
	}
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func (s *stream) dropBefore(offset int64) {
	if offset <= s.start {
		return
	}
	spent := int(offset/pageBytes - s.start/pageBytes)
	if offset == s.end {
		spent = len(s.pages)
		delete(s.all.holders, s)
	}
	for _, old := range s.pages[:spent] {
		sparePages.Put(old)
	}
	clear(s.pages[:spent])
	s.pages, s.start = s.pages[spent:], offset
	s.all.pages -= spent
}

func (s *stream) nextChange() <-chan struct{} {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *stream) read(offset int64, limit int) Output {
	closed := isClosed(s.drained)
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	out := Output{Offset: min(max(offset, s.start), s.end), Dropped: s.start, Total: s.end, Closed: closed}
	out.Data = make([]byte, min(int64(max(limit, 0)), s.end-out.Offset))
	for n := 0; n < len(out.Data); {
		at := out.Offset + int64(n)
		n += copy(out.Data[n:], s.pages[at/pageBytes-s.start/pageBytes][at%pageBytes:])
	}
	return out
}

// wait reports false if it was cancelled.
func (s *stream) wait(cancelled <-chan struct{}, offset int64) bool {
	for {
		s.all.mu.Lock()
		arrived, changed := s.end > offset, s.nextChange()
		s.all.mu.Unlock()
		if arrived {
			return true
		}
		select {
		case <-changed:
		case <-s.drained:
			return true
		case <-cancelled:
			return false
		}
	}
}

// change lets edit alter what is held.
func (s *stream) change(edit func()) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	edit()
	s.trim()
}

// finish takes in what an ended tree left in the pipe.
func (s *stream) finish(deadline time.Time) {
	s.change(func() {
		if s.finishing = true; !s.piped {
			s.held = notHeld
		}
	})
	if s.pipe != nil {
		_ = s.pipe.SetReadDeadline(deadline) // It is usually closed by now.
	}
	<-s.drained
}

// forget frees all that a pipeline does not still need.
func (o *outputs) forget(streams ...*stream) {
	for _, s := range streams {
		s.change(func() { s.dropBefore(min(s.end, s.held)) })
	}
}

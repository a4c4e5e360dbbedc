//go:build linux || darwin

package keeper

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// patience is how long a keeper may take to answer, or to end, before it is killed.
const patience = 30 * time.Second

// A Client is the host's end of one keeper.
type Client struct {
	cmd  *exec.Cmd
	link *link
	gone chan struct{}

	mu      sync.Mutex
	last    uint64 // the latest tag or sequence number
	waiting map[uint64]chan reply
	trees   map[uint64]func(Report) // nil once the keeper has ended
}

// Start starts a keeper.
func Start(options Options) (*Client, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	c := &Client{
		gone: make(chan struct{}), waiting: map[uint64]chan reply{}, trees: map[uint64]func(Report){},
		last: uint64(rand.Uint()>>3) + 1<<20, // Tags only have to differ from other keepers'.
	}
	if c.link, err = newLink(ours); err != nil {
		theirs.Close()
		return nil, err
	}
	c.cmd = &exec.Cmd{
		// It has the host's variables and folder, which the loader and other packages' initialisers may need.
		Path: self, Args: []string{processName}, Env: append(os.Environ(), marker+"=1"),
		Stderr: os.Stderr, ExtraFiles: []*os.File{theirs},
		// In a session of its own, it is spared a signal to the host's group.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = c.cmd.Start()
	theirs.Close() // Only with this copy closed is the keeper's end noticed.
	if err != nil {
		c.link.socket.Close()
		return nil, err
	}
	go c.listen()
	if _, err := c.ask(request{Options: &options}); err != nil {
		if c.Close(); errors.Is(err, ErrGone) {
			err = fmt.Errorf("the supervising process ended as it started, with %v; it is this executable again, so see on stderr whether a package's initialiser failed", c.cmd.ProcessState)
		}
		return nil, err
	}
	return c, nil
}

func socketPair() (a, b *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	return os.NewFile(uintptr(pair[0]), processName), os.NewFile(uintptr(pair[1]), processName), nil
}

func (c *Client) listen() {
	defer close(c.gone)
	for {
		var r reply
		if c.link.decoder.Decode(&r) != nil {
			break
		}
		c.mu.Lock()
		asker, ended := c.waiting[r.Seq], c.trees[r.Tag]
		delete(c.waiting, r.Seq)
		delete(c.trees, r.Tag)
		c.mu.Unlock()
		if asker != nil {
			asker <- r
		} else if ended != nil {
			ended(r.Report)
		}
	}
	c.link.socket.Close()
	_ = c.cmd.Wait() // How it ended changes nothing.
	c.mu.Lock()
	lost := c.trees
	c.trees = nil
	c.mu.Unlock()
	if len(lost) > 0 {
		killTagged(func(tag uint64) bool { return lost[tag] != nil })
	}
	for _, ended := range lost {
		ended(Report{Cause: CauseLost, Code: -1, Forced: true})
	}
}

func (c *Client) ask(r request, descriptors ...int) (reply, error) {
	answer := make(chan reply, 1)
	c.mu.Lock()
	c.last++
	r.Seq = c.last
	c.waiting[r.Seq] = answer
	c.mu.Unlock()
	defer c.killIfStuck().Stop()
	if c.link.send(r, descriptors...) != nil {
		_ = c.cmd.Process.Kill() // The stream may be cut in the middle of a message.
	}
	select {
	case a := <-answer:
		if a.Errno != 0 {
			return a, a.Errno
		} else if a.Error != "" {
			return a, errors.New(a.Error)
		}
		return a, nil
	case <-c.gone:
		return reply{}, ErrGone
	}
}

// killIfStuck fails closed: a keeper that does not answer enforces no limits.
func (c *Client) killIfStuck() *time.Timer {
	return time.AfterFunc(patience, func() { _ = c.cmd.Process.Kill() })
}

// Launch starts a tree on the three standard streams. Once all of it has ended,
// ended is called, and must not block. After an error it may be called too.
func (c *Client) Launch(launch Launch, streams [3]*os.File, ended func(Report)) (tag uint64, pid int, err error) {
	c.mu.Lock()
	if c.trees == nil {
		c.mu.Unlock()
		return 0, 0, ErrGone
	}
	c.last++
	tag = c.last
	c.trees[tag] = ended
	c.mu.Unlock()
	a, err := c.ask(request{Tag: tag, Launch: &launch}, int(streams[0].Fd()), int(streams[1].Fd()), int(streams[2].Fd()))
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.trees, tag)
	}
	return tag, a.PID, err
}

// Stop sends a tree SIGTERM, and SIGKILL after grace. With no grace it sends only the latter.
func (c *Client) Stop(tag uint64, cause string, grace time.Duration) {
	_, _ = c.ask(request{Tag: tag, Stop: &stop{cause, grace}}) // If the keeper has gone, so has the tree.
}

// Measure reports on a tree now, or fails if it has ended.
func (c *Client) Measure(tag uint64, history bool) (Report, error) {
	a, err := c.ask(request{Tag: tag, Measure: &measure{history}})
	return a.Report, err
}

// Gone reports whether the keeper has ended.
func (c *Client) Gone() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.trees == nil
}

// Close has the keeper kill what is left, and waits for it to end.
func (c *Client) Close() {
	defer c.killIfStuck().Stop()
	_ = c.link.socket.CloseWrite() // It may have gone already.
	<-c.gone
}

// Supports reports why this system cannot apply options, or returns nil.
func Supports(options Options) error {
	s, err := newSystem(options)
	if err != nil {
		return fmt.Errorf("this system cannot supervise as asked: %w", err)
	}
	s.close()
	return nil
}

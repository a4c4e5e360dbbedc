package procmgr

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
)

const (
	maxGroups  = 256 // of one owner
	maxMembers = 256
)

// A Group is processes of one owner that end together.
type Group struct {
	manager  *Manager
	key      key
	pipeline bool

	mu      sync.Mutex
	members []*Process
	stopped bool
}

// NewGroup makes an empty group. An owner can have 256, with 256 running members each.
func (m *Manager) NewGroup(owner string) (*Group, error) { return m.newGroup(owner, false) }

// NewPipeline makes a group in which each member's stdin is fed with all of the
// stdout of the one added before it, and is closed at its end. A slow reader makes
// the writer wait, and one that ends gives it SIGPIPE. See also [Spec.HoldStdout].
func (m *Manager) NewPipeline(owner string) (*Group, error) { return m.newGroup(owner, true) }

func (m *Manager) newGroup(owner string, pipeline bool) (*Group, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(ownedBy(m.groups, owner)) >= maxGroups {
		return nil, fail(ErrTooMany, "end one first", "the limit of %d groups has been reached", maxGroups)
	}
	g := &Group{manager: m, key: key{owner, uuid.NewString()}, pipeline: pipeline}
	m.groups[g.key] = g
	return g, nil
}

func ownedBy[T any](all map[key]T, owner string) (owned []T) {
	for k, value := range all {
		if k.owner == owner {
			owned = append(owned, value)
		}
	}
	return owned
}

// Group returns the owner's group with this id.
func (m *Manager) Group(owner, id string) (*Group, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := m.groups[key{owner, id}]; g != nil {
		return g, nil
	}
	return nil, noGroup(id)
}

func noGroup(id string) error {
	return fail(ErrNotFound, "check the id; a group is gone once it has been ended", "group %.100q was not found", id)
}

// ID is a random UUID.
func (g *Group) ID() string { return g.key.name }

// Add makes p a member. Adding one twice does nothing.
func (g *Group) Add(p *Process) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.stopped || p.manager != g.manager || p.owner != g.key.owner:
		return noGroup(g.ID())
	case slices.Contains(g.members, p):
		return nil
	}
	kept := slices.DeleteFunc(slices.Clone(g.members), func(old *Process) bool { return isClosed(old.done) })
	if len(kept) >= maxMembers {
		return fail(ErrTooMany, "use another group", "the group has %d members, which is the most", maxMembers)
	}
	if g.pipeline && len(g.members) > 0 {
		if err := connect(g.members[len(g.members)-1], p); err != nil {
			return err
		}
	}
	if !g.pipeline || len(g.members) >= maxMembers {
		g.members = kept
	}
	g.members = append(g.members, p)
	return nil
}

func connect(from, to *Process) error {
	s := from.streams[Stdout]
	return to.changeStdin(func(in *input) (err error) {
		s.change(func() {
			switch {
			case from.noOutput || s.piped:
				err = fail(ErrCannotPipe, "start another", "the stdout of process %d is not captured, or already feeds a pipeline", from.pid)
			case s.start > 0:
				err = fail(ErrCannotPipe, "start it again with its stdout held", "the first %d bytes from process %d have been dropped", s.start, from.pid)
			default:
				s.held, s.piped = 0, true
				in.sealed, in.source = true, func(w io.Writer) { s.pipeTo(w, to.done) }
			}
		})
		return err
	})
}

func (s *stream) pipeTo(w io.Writer, readerEnded <-chan struct{}) {
	defer s.change(func() { s.held = notHeld })
	defer s.pipe.Close() // If the writer is still at work, this is its SIGPIPE.
	for offset := int64(0); s.wait(readerEnded, offset); {
		out := s.read(offset, readBytes)
		if _, err := w.Write(out.Data); err != nil || len(out.Data) == 0 {
			return
		}
		offset += int64(len(out.Data))
		s.change(func() { s.held = offset })
	}
}

// Stop forgets the group and stops all its members at once, as [Process.Stop] does.
// It returns those that were running.
func (g *Group) Stop(ctx context.Context, grace time.Duration) ([]*Process, error) {
	g.manager.mu.Lock()
	delete(g.manager.groups, g.key)
	g.manager.mu.Unlock()
	g.mu.Lock()
	running := slices.DeleteFunc(g.members, func(p *Process) bool { return isClosed(p.done) })
	g.members, g.stopped = nil, true
	g.mu.Unlock()

	var stopping sync.WaitGroup
	errs := make([]error, len(running))
	for i, p := range running {
		stopping.Go(func() { errs[i] = p.Stop(ctx, grace) })
	}
	stopping.Wait()
	if errors.Join(errs...) != nil {
		return running, ctx.Err()
	}
	return running, nil
}

package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/action"
)

// Manifest returns the published actions.
func (w *Workspace) Manifest() (action.Manifest, error) {
	data, err := os.ReadFile(w.Path(manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return action.Manifest{Version: action.Version, Actions: []action.Action{}}, nil
	} else if err != nil {
		return action.Manifest{}, err
	}
	manifest, err := action.ParseManifest(data)
	if err != nil {
		return action.Manifest{}, fmt.Errorf("%s: %w", w.Path(manifestFile), err)
	}
	return manifest, nil
}

// Publish puts a draft in the manifest, in place of its earlier version. It refuses one that leaks.
// Serve is given the new manifest first, and can refuse it.
func (w *Workspace) Publish(draft Draft, serve func(action.Manifest) error) error {
	if places := draft.Leaks(); len(places) > 0 {
		return fmt.Errorf("publishing is blocked, because a secret or personal data is in %s", strings.Join(places, ", "))
	}
	a := draft.Action
	if err := a.Validate(); err != nil {
		return err
	}
	return w.changeManifest(serve, func(m *action.Manifest) error {
		a.Version = 1
		var others []action.Action
		for _, published := range m.Actions {
			switch {
			case IDOf(published) == draft.ID:
				a.Version = published.Version + 1
			case published.Name == a.Name:
				return fmt.Errorf("another published action is named %s: rename one", a.Name)
			default:
				others = append(others, published)
			}
		}
		if len(others) >= action.MaxActions {
			return fmt.Errorf("a manifest may have %d actions at most: withdraw one", action.MaxActions)
		}
		others = append(others, a)
		m.Actions = slices.SortedFunc(slices.Values(others), func(a, b action.Action) int { return strings.Compare(a.Name, b.Name) })
		return nil
	})
}

// Withdraw takes a draft's action out of the manifest, and keeps the draft.
func (w *Workspace) Withdraw(id string, serve func(action.Manifest) error) error {
	if err := w.changeDrafts(func(*Drafts) error { return nil }); err != nil { // The manifest may have its only copy.
		return err
	}
	return w.changeManifest(serve, func(m *action.Manifest) error {
		m.Actions = slices.DeleteFunc(slices.Clone(m.Actions), func(a action.Action) bool { return IDOf(a) == id })
		return nil
	})
}

func (w *Workspace) changeManifest(serve func(action.Manifest) error, change func(*action.Manifest) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	before, err := w.Manifest()
	if err != nil {
		return err
	}
	after := before
	if err := change(&after); err != nil {
		return err
	}
	if err = serve(after); err == nil {
		err = w.save(manifestFile, after)
	}
	if err != nil {
		return errors.Join(err, serve(before))
	}
	return nil
}

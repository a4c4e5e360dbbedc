package workspace

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/action"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/infer"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/trace"
)

// ErrNoDraft is the answer for an id that no draft has.
var ErrNoDraft = errors.New("there is no such action")

// Drafts are the actions under review.
type Drafts struct {
	Version   int              `json:"version"`
	Drafts    []Draft          `json:"drafts"`
	Workflows []infer.Workflow `json:"workflows,omitempty"`
	Skipped   []string         `json:"skipped,omitempty"`
}

// A Draft is an inferred action, and what a reviewer made of it.
type Draft struct {
	infer.Draft
	// Kept is set once a person has changed it, after which inference leaves the action alone.
	Kept bool `json:"kept,omitempty"`
}

// IDOf returns the id of the draft that an action belongs to.
func IDOf(a action.Action) string {
	if a.Learned != nil {
		return infer.DraftID(a.Site, a.Learned.Endpoint)
	}
	return infer.DraftID(a.Site, a.Name)
}

// Find returns the draft with that id, or nil.
func (d *Drafts) Find(id string) *Draft {
	if i := slices.IndexFunc(d.Drafts, func(draft Draft) bool { return draft.ID == id }); i >= 0 {
		return &d.Drafts[i]
	}
	return nil
}

// Leaks returns the places in the action and its samples that hold private data.
func (d Draft) Leaks() []string {
	places := d.Action.Leaks()
	for i, sample := range d.Samples {
		places = append(places, trace.Leaks([]any{sample.Body, sample.Reply}, fmt.Sprintf("sample %d", i+1), true)...)
	}
	return places
}

// Drafts returns the drafts. Every published action has one.
func (w *Workspace) Drafts() (Drafts, error) {
	drafts := Drafts{Version: version}
	if err := w.load(draftsFile, &drafts); err != nil {
		return drafts, err
	}
	manifest, err := w.Manifest()
	for _, a := range manifest.Actions {
		if a.Version = 0; drafts.Find(IDOf(a)) == nil {
			drafts.Drafts = append(drafts.Drafts, Draft{Draft: infer.Draft{ID: IDOf(a), Action: a}, Kept: true})
		}
	}
	return drafts, err
}

func (w *Workspace) changeDrafts(change func(*Drafts) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	drafts, err := w.Drafts()
	if err != nil {
		return err
	}
	if err := change(&drafts); err != nil {
		return err
	}
	return w.save(draftsFile, drafts)
}

// Infer makes the drafts afresh from all recordings. What a person changed stays, and so does what is published.
func (w *Workspace) Infer() error {
	return w.changeDrafts(func(drafts *Drafts) error {
		recordings, err := w.readRecordings()
		if err != nil {
			return err
		}
		result := infer.Infer(recordings)
		fresh := Drafts{Version: version, Workflows: result.Workflows, Skipped: result.Skipped}
		for _, inferred := range result.Drafts {
			fresh.Drafts = append(fresh.Drafts, Draft{Draft: inferred})
		}
		for _, old := range drafts.Drafts {
			if draft := fresh.Find(old.ID); old.Kept && draft != nil {
				draft.Action, draft.Kept = old.Action, true
			} else if old.Kept {
				old.Samples, old.Sequence = nil, nil // Their recording was deleted.
				fresh.Drafts = append(fresh.Drafts, old)
			}
		}
		*drafts = fresh
		return nil
	})
}

// Relearn infers one action from the newest recording that shows it, since
// older ones show the site as it was. It keeps the name, description, auth and limit.
func (w *Workspace) Relearn(id string) error {
	return w.changeDrafts(func(drafts *Drafts) error {
		draft := drafts.Find(id)
		if draft == nil {
			return ErrNoDraft
		}
		recordings, err := w.readRecordings()
		if err != nil {
			return err
		}
		for _, recording := range slices.Backward(recordings) {
			for _, fresh := range infer.Infer([]trace.Recording{recording}).Drafts {
				if a, old := &fresh.Action, draft.Action; fresh.ID == id {
					a.Name, a.Description, a.Auth, a.Limit = old.Name, old.Description, old.Auth, old.Limit
					*draft = Draft{Draft: fresh, Kept: true}
					return nil
				}
			}
		}
		return errors.New("no recording shows this action: record it, and upload the recording")
	})
}

// Edit changes a draft's action, which must stay valid.
func (w *Workspace) Edit(id string, change func(*action.Action)) error {
	return w.changeDrafts(func(drafts *Drafts) error {
		draft := drafts.Find(id)
		if draft == nil {
			return ErrNoDraft
		}
		old := draft.Action
		change(&draft.Action)
		if draft.Action.Site != old.Site {
			return errors.New("an action's site cannot change: add a new action for the other site")
		}
		draft.Action.Learned, draft.Action.Version, draft.Kept = old.Learned, 0, true
		if old.Learned == nil {
			draft.Action.Learned = &action.Learned{Endpoint: old.Name} // It keeps its id under a new name.
		}
		return draft.Action.Validate()
	})
}

// Add makes a draft of an action that a person wrote.
func (w *Workspace) Add(a action.Action) (id string, _ error) {
	a.Version = 0
	return IDOf(a), w.changeDrafts(func(drafts *Drafts) error {
		switch {
		case drafts.Find(IDOf(a)) != nil:
			return errors.New("that action is here already: edit it instead")
		case len(drafts.Drafts) >= 2*action.MaxActions:
			return fmt.Errorf("there is room for %d drafts", 2*action.MaxActions)
		}
		drafts.Drafts = append(drafts.Drafts, Draft{Draft: infer.Draft{ID: IDOf(a), Action: a}, Kept: true})
		return a.Validate()
	})
}

// Discard forgets a draft and its edits. Inference brings it back while a recording shows it.
func (w *Workspace) Discard(id string) error {
	return w.changeDrafts(func(drafts *Drafts) error {
		drafts.Drafts = slices.DeleteFunc(drafts.Drafts, func(draft Draft) bool { return draft.ID == id })
		return nil
	})
}

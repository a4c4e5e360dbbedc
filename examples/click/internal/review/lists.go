package review

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/action"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/trace"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/workspace"
)

const (
	maxHAR  = 2 << 30
	harWait = 10 * time.Minute
)

// A listed draft has its state: "draft", "published" or "changed" since it was.
type listed struct {
	workspace.Draft
	State     string
	Published action.Action
}

func list(draft workspace.Draft, manifest action.Manifest) listed {
	for _, published := range manifest.Actions {
		if workspace.IDOf(published) != draft.ID {
			continue
		}
		same := published
		same.Version, same.Learned = 0, draft.Action.Learned
		if digest(same) == digest(draft.Action) {
			return listed{draft, "published", published}
		}
		return listed{draft, "changed", published}
	}
	return listed{Draft: draft, State: "draft"}
}

func (v *visit) showActions() error { return v.renderActions(nil) }

func (v *visit) renderActions(problem error) error {
	drafts, err := v.Space.Drafts()
	if err != nil {
		return err
	}
	manifest, err := v.Space.Manifest()
	if err != nil {
		return err
	}
	type workflow struct {
		Steps string
		Count int
	}
	data := struct {
		Actions       []listed
		Workflows     []workflow
		Skipped       []string
		Site, Written string
	}{Skipped: drafts.Skipped, Site: v.field("site"), Written: v.field("action")}
	for _, draft := range drafts.Drafts {
		data.Actions = append(data.Actions, list(draft, manifest))
	}
	for _, w := range drafts.Workflows {
		var names []string
		for _, id := range w.Drafts {
			if draft := drafts.Find(id); draft != nil {
				names = append(names, draft.Action.Name)
			}
		}
		data.Workflows = append(data.Workflows, workflow{strings.Join(names, " → "), w.Count})
	}
	v.render("actions", "Actions", data, problem)
	return nil
}

func (v *visit) sendManifest() error {
	manifest, err := v.Space.Manifest()
	if err != nil {
		return err
	}
	text, err := indented(manifest)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(v.w, text) // The client has gone.
	return nil
}

func (v *visit) infer() error {
	if err := v.record("actions.infer", nil, v.Space.Infer); err != nil {
		return err
	}
	return v.done("", "The drafts are inferred from all recordings. Edited and published actions are as they were.")
}

func (v *visit) add() error {
	a, err := action.Decode([]byte(v.field("action")))
	if a.Site == "" {
		a.Site = strings.TrimSuffix(v.field("site"), "/")
	}
	var id string
	if err == nil {
		err = v.record("actions.add", map[string]any{"action": a.Name}, func() (err error) {
			id, err = v.Space.Add(a)
			return err
		})
	}
	if err != nil {
		return v.renderActions(err)
	}
	return v.done("actions/"+id, "The action is added as a draft.")
}

func (v *visit) showRecordings(problem error) error {
	recordings, err := v.Space.Recordings()
	if err == nil {
		v.render("recordings", "Recordings", recordings, problem)
	}
	return err
}

func (v *visit) importHAR() error {
	_ = http.NewResponseController(v.w).SetReadDeadline(time.Now().Add(harWait)) // Only a test's writer has none.
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxHAR)
	var report trace.HARReport
	err := v.record("recordings.import", nil, func() error {
		form, err := v.r.MultipartReader()
		var hosts []byte
		for range 2 { // The hosts, then the file, which is read as it arrives.
			if err != nil {
				break
			}
			part, err := form.NextPart()
			if err != nil {
				break
			}
			if part.FormName() == "har" {
				report, err = v.Space.ImportHAR(part, strings.Fields(strings.ReplaceAll(string(hosts), ",", " ")))
				return err
			}
			if hosts, err = io.ReadAll(io.LimitReader(part, maxForm)); err != nil {
				return err
			}
		}
		return errors.New("choose a HAR file")
	})
	if err != nil {
		_, _ = io.Copy(io.Discard, v.r.Body) // A browser shows no answer until it has sent everything.
		return v.showRecordings(err)
	}
	return v.done("recordings", fmt.Sprintf("%v Infer actions from it under Actions.", report))
}

func (v *visit) deleteRecording() error {
	name := v.r.PathValue("name")
	err := v.record("recordings.delete", map[string]any{"recording": name}, func() error {
		if err := v.Space.DeleteRecording(name); err != nil {
			return err
		}
		return v.Space.Infer()
	})
	if err != nil {
		return err
	}
	return v.done("recordings", "The recording is deleted, and so are the drafts' samples from it.")
}

func (v *visit) showBrowsers(code string) error {
	devices, err := v.Space.Devices(v.owner())
	if err != nil {
		return err
	}
	online := map[string]bool{}
	for _, device := range devices {
		online[device.ID] = v.Hub.Online(device.ID)
	}
	v.render("browsers", "Browsers", map[string]any{"Devices": devices, "Online": online, "Code": code}, nil)
	return nil
}

func (v *visit) unpair() error {
	id := v.r.PathValue("id")
	if err := v.record("browsers.remove", map[string]any{"browser": id}, func() error { return v.Hub.Unpair(v.owner(), id) }); err != nil {
		return err
	}
	return v.done("browsers", "The browser is disconnected, and its token no longer works.")
}

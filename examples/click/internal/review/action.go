package review

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/action"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/invoke"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/terms"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/trace"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/workspace"
)

type actionPage struct {
	listed
	Digest string
	// Edited and Arguments are what the person typed.
	Edited, Arguments string
	Trial             any
	Findings          []string
	FindingsDigest    string
}

// digest ties a button to what was on the page when it was pressed.
func digest(value any) string {
	encoded, _ := json.Marshal(value) // It was decoded from JSON.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}

func (v *visit) withDraft(handle func(*visit, workspace.Draft) error) error {
	drafts, err := v.Space.Drafts()
	if err != nil {
		return err
	}
	draft := drafts.Find(v.r.PathValue("id"))
	if draft == nil {
		return workspace.ErrNoDraft
	}
	return handle(v, *draft)
}

func (v *visit) showAction(page actionPage, problem error) error {
	return v.withDraft(func(v *visit, draft workspace.Draft) error {
		manifest, err := v.Space.Manifest()
		if err != nil {
			return err
		}
		page.listed, page.Digest = list(draft, manifest), digest(draft.Action)
		if page.Arguments == "" {
			var members []string
			for _, name := range draft.Action.InputSchema.Required {
				members = append(members, fmt.Sprintf(`%q: ""`, name))
			}
			page.Arguments = "{" + strings.Join(members, ", ") + "}"
		}
		v.render("action", draft.Action.Name, page, problem)
		return nil
	})
}

// change records what do does to a draft, and shows the draft again either way.
func (v *visit) change(name string, draft workspace.Draft, notice string, do func() error) error {
	if err := v.record(name, map[string]any{"action": draft.Action.Name}, do); err != nil {
		return v.showAction(actionPage{Edited: v.field("action")}, err)
	}
	return v.done("actions/"+draft.ID, notice)
}

func (v *visit) rename(draft workspace.Draft) error {
	return v.change("actions.edit", draft, "The draft is saved.", func() error {
		return v.Space.Edit(draft.ID, func(a *action.Action) { a.Name, a.Description = v.field("name"), v.field("description") })
	})
}

func (v *visit) edit(draft workspace.Draft) error {
	return v.change("actions.edit", draft, "The draft is saved.", func() error {
		edited, err := action.Decode([]byte(v.field("action")))
		if err != nil {
			return err
		}
		edited.Site = cmp.Or(edited.Site, draft.Action.Site)
		return v.Space.Edit(draft.ID, func(a *action.Action) { *a = edited })
	})
}

func (v *visit) relearn(draft workspace.Draft) error {
	return v.change("actions.relearn", draft, "The draft is re-learned from the newest recording that shows it. Publish it to put it to use.", func() error {
		return v.Space.Relearn(draft.ID)
	})
}

func (v *visit) withdraw(draft workspace.Draft) error {
	return v.change("actions.withdraw", draft, "The tool is withdrawn.", func() error { return v.Space.Withdraw(draft.ID, v.Serve) })
}

func (v *visit) discard(draft workspace.Draft) error {
	if err := v.record("actions.discard", map[string]any{"action": draft.Action.Name}, func() error { return v.Space.Discard(draft.ID) }); err != nil {
		return err
	}
	return v.done("", "The draft is discarded.")
}

// dryRun makes a draft's reads for real, and never its write.
func (v *visit) dryRun(draft workspace.Draft) error {
	a, page := draft.Action, actionPage{Arguments: v.field("arguments")}
	err := v.record("actions.dry_run", map[string]any{"action": a.Name}, func() error {
		var arguments map[string]any
		if trace.DecodeJSON([]byte(page.Arguments), &arguments) != nil || arguments == nil {
			return errors.New("the arguments must be a JSON object")
		}
		if err := errors.Join(a.Validate(), action.Conforms(a.InputSchema, arguments)); err != nil {
			return err
		}
		transport, failure := v.Route(v.caller, a)
		if failure != nil {
			return failure
		}
		result, failure := invoke.Run(v.r.Context(), a, arguments, false, transport)
		if failure != nil {
			return failure
		}
		masker, err := v.Space.Masker()
		if err == nil && result.Data != nil {
			result.Data = action.Shape(masker.Value(result.Data))
		}
		page.Trial = result
		return err
	})
	return v.showAction(page, err)
}

func (v *visit) publish(draft workspace.Draft) error {
	if v.field("seen") != digest(draft.Action) {
		return v.showAction(actionPage{}, errors.New("the draft has changed since you opened it: read it again"))
	}
	var findings []string
	if transport, failure := v.Route(v.caller, draft.Action); failure != nil {
		findings = []string{"The site's robots.txt and terms could not be read. " + failure.Message}
	} else {
		findings = terms.Scan(v.r.Context(), draft.Action, transport)
	}
	if len(findings) > 0 && v.field("acknowledged") != digest(findings) && len(draft.Leaks()) == 0 {
		return v.showAction(actionPage{Findings: findings, FindingsDigest: digest(findings)}, errors.New("it is not published yet: read what follows first"))
	}
	details := map[string]any{"action": draft.Action.Name, "site": draft.Action.Site, "digest": digest(draft.Action), "acknowledged": findings}
	if err := v.record("actions.publish", details, func() error { return v.Space.Publish(draft, v.Serve) }); err != nil {
		return v.showAction(actionPage{}, err)
	}
	return v.done("actions/"+draft.ID, draft.Action.Name+" is now a tool.")
}

package tools

import (
	_ "embed"
	"maps"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/action"
	"github.com/mcpsafe/mcpsafe/middleware"
)

//go:embed policy.yaml
var defaultPolicy []byte

// BasePolicy returns the policy in the file, or with no path the default.
func BasePolicy(path string) (*mcpsafe.Policy, error) {
	if path == "" {
		return mcpsafe.ParsePolicy(defaultPolicy)
	}
	return mcpsafe.LoadPolicy(path)
}

// Policy returns base with a rule for each action. A rule of base's can make a class stricter, but not milder.
func Policy(base *mcpsafe.Policy, manifest action.Manifest) *mcpsafe.Policy {
	policy := *base
	policy.Tools = map[string]mcpsafe.Rule{}
	maps.Copy(policy.Tools, base.Tools)
	for _, a := range manifest.Actions {
		rule, class := policy.Tools[a.Name], a.Class()
		for stricter := class; stricter <= middleware.Delete; stricter++ {
			if rule.Class == stricter.String() {
				class = stricter
			}
		}
		rule.Class = class.String()
		if rule.Limit == "" {
			rule.Limit = a.Limit
		}
		policy.Tools[a.Name] = rule
	}
	return &policy
}

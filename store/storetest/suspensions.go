package storetest

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/mcpsafe/mcpsafe/suspend"
)

// Suspensions tests a [suspend.Store].
func Suspensions(t *testing.T, open func(*testing.T) suspend.Store) {
	for name, test := range map[string]func(*testing.T, suspend.Store){
		"AreListedOldestFirst":    suspensionsAreListedOldestFirst,
		"AreLiftedByExactTarget":  suspensionsAreLiftedByExactTarget,
		"NeverMistakeEmptyForAll": suspensionsNeverMistakeEmptyForAll,
		"PassOnlyToThePlatform":   suspensionsPassOnlyToThePlatform,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func addSuspensions(t *testing.T, store suspend.Store, targets ...suspend.Target) (added []suspend.Suspension) {
	t.Helper()
	for i, target := range targets {
		s := suspend.Suspension{Target: target, By: awkwardText, Reason: awkwardText, Created: sampleTime.Add(time.Duration(i) * time.Second)}
		if err := store.AddSuspension(t.Context(), s); err != nil {
			t.Fatalf("adding %v: %v", target, err)
		}
		added = append(added, s)
	}
	return added
}

func wantSuspensions(t *testing.T, store suspend.Store, want ...suspend.Suspension) {
	t.Helper()
	if got, err := store.Suspensions(t.Context()); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %#v, %v\nwant %#v", got, err, want)
	}
}

func suspensionsAreListedOldestFirst(t *testing.T, store suspend.Store) {
	ada := suspend.Target{User: "ada"}
	added := addSuspensions(t, store, ada, suspend.Target{All: true}, suspend.Target{Tenant: awkwardText, User: "u", Key: "k", Tool: "t"}, ada)
	wantSuspensions(t, store, added[:3]...)
}

func suspensionsAreLiftedByExactTarget(t *testing.T, store suspend.Store) {
	added := addSuspensions(t, store, suspend.Target{All: true}, suspend.Target{User: "ada"}, suspend.Target{Tenant: "acme", User: "ada"})
	for _, other := range []suspend.Target{{Tenant: "acme"}, {User: "ADA"}, {User: "%"}, {User: "ada", Key: "k"}, {User: "ada", Tool: "t"}} {
		if err := store.RemoveSuspension(t.Context(), other); !errors.Is(err, suspend.ErrNotSuspended) {
			t.Errorf("lifting %v got %v", other, err)
		}
	}
	for i, s := range added {
		if err := store.RemoveSuspension(t.Context(), s.Target); err != nil {
			t.Error(err)
		}
		wantSuspensions(t, store, added[i+1:]...)
	}
}

func suspensionsNeverMistakeEmptyForAll(t *testing.T, store suspend.Store) {
	if store.AddSuspension(t.Context(), suspend.Suspension{By: "root"}) == nil {
		t.Error("an empty target was added")
	}
	wantSuspensions(t, store)
	added := addSuspensions(t, store, suspend.Target{All: true})
	if store.RemoveSuspension(t.Context(), suspend.Target{}) == nil {
		t.Error("an empty target was lifted")
	}
	wantSuspensions(t, store, added...)
}

func suspensionsPassOnlyToThePlatform(t *testing.T, store suspend.Store) {
	made := func(by string, byTenant bool, age time.Duration) suspend.Suspension {
		return suspend.Suspension{Target: suspend.Target{Tenant: "acme"}, By: by, Reason: by + "'s", ByTenant: byTenant, Created: sampleTime.Add(-age)}
	}
	tenants, platforms := made("ann", true, time.Hour), made("root", false, time.Hour)
	for _, step := range []struct{ added, want suspend.Suspension }{
		{tenants, tenants},
		{made("bob", true, 0), tenants},
		{made("root", false, 0), platforms},
		{made("bob", true, 0), platforms},
		{made("admin", false, 0), platforms},
	} {
		if err := store.AddSuspension(t.Context(), step.added); err != nil {
			t.Fatal(err)
		}
		wantSuspensions(t, store, step.want)
	}
}

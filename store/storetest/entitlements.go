package storetest

import (
	"slices"
	"testing"
	"time"

	"github.com/mcpsafe/mcpsafe/entitle"
)

// Entitlements tests an [entitle.Store].
func Entitlements(t *testing.T, open func(*testing.T) entitle.Store) {
	for name, test := range map[string]func(*testing.T, entitle.Store){
		"AreListedByTenantInOrder": entitlementsAreListedByTenantInOrder,
		"AreReplacedWhole":         entitlementsAreReplacedWhole,
		"NeedATenantAndAModule":    entitlementsNeedATenantAndAModule,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func setEntitlements(t *testing.T, store entitle.Store, all ...entitle.Entitlement) {
	t.Helper()
	for _, e := range all {
		if err := store.SetEntitlement(t.Context(), e); err != nil {
			t.Fatalf("setting %+v: %v", e, err)
		}
	}
}

func wantEntitlements(t *testing.T, store entitle.Store, tenant string, want ...entitle.Entitlement) {
	t.Helper()
	if got, err := store.Entitlements(t.Context(), tenant); err != nil || !slices.Equal(got, want) {
		t.Errorf("Entitlements(%q) = %+v, %v\nwant %+v", tenant, got, err, want)
	}
}

func entitlementsAreListedByTenantInOrder(t *testing.T, store entitle.Store) {
	all := []entitle.Entitlement{
		{Tenant: awkwardText, Module: awkwardText, Enabled: true},
		{Tenant: "acme", Module: "finance", Enabled: true, Expires: sampleTime},
		{Tenant: "acme", Module: "payroll"},
		{Tenant: "globex", Module: "finance", Enabled: true, Expires: time.Unix(0, 0).UTC()},
	}
	setEntitlements(t, store, all[2], all[3], all[0], all[1])
	wantEntitlements(t, store, "", all...)
	wantEntitlements(t, store, awkwardText, all[0])
	wantEntitlements(t, store, "acme", all[1], all[2])
	wantEntitlements(t, store, "ACME")
	wantEntitlements(t, store, "%")
}

func entitlementsAreReplacedWhole(t *testing.T, store entitle.Store) {
	ours := entitle.Entitlement{Tenant: "acme", Module: "finance", Enabled: true, Expires: sampleTime}
	theirs := entitle.Entitlement{Tenant: "globex", Module: "finance", Enabled: true, Expires: sampleTime}
	setEntitlements(t, store, ours, theirs)
	ours.Enabled, ours.Expires = false, time.Time{}
	setEntitlements(t, store, ours)
	wantEntitlements(t, store, "", ours, theirs)
}

func entitlementsNeedATenantAndAModule(t *testing.T, store entitle.Store) {
	for _, e := range []entitle.Entitlement{{Tenant: "acme", Enabled: true}, {Module: "finance", Enabled: true}} {
		if store.SetEntitlement(t.Context(), e) == nil {
			t.Errorf("%+v was accepted", e)
		}
	}
	wantEntitlements(t, store, "")
}

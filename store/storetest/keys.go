package storetest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// Keys tests an [authn.KeyStore].
func Keys(t *testing.T, open func(*testing.T) authn.KeyStore) {
	for name, test := range map[string]func(*testing.T, authn.KeyStore){
		"ComeBackAsStored":       keysComeBackAsStored,
		"UnknownIsErrNoKey":      unknownKeyIsErrNoKey,
		"AreNeverReplaced":       keysAreNeverReplaced,
		"OneRacingAddWins":       oneRacingAddWins,
		"ArePagedByID":           keysArePagedByID,
		"ChangesTouchOneField":   keyChangesTouchOneField,
		"AuthenticateTheirOwner": keysAuthenticateTheirOwner,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

// awkwardText would break a store that builds SQL from text, or matches by pattern.
const awkwardText = `Zoë 山田 '); -- "%_\ $1 ?`

// sampleTime has all the precision that a store must keep.
var sampleTime = time.Date(2031, 2, 3, 4, 5, 6, 789012000, time.UTC)

func sampleKey(id, tenant string) authn.Key {
	return authn.Key{
		ID: id, Hash: sha256.Sum256([]byte(id)), Tenant: tenant, User: "ada",
		Grants: []middleware.Grant{{Role: "viewer"}}, Enabled: true, Created: sampleTime,
	}
}

func addKeys(t *testing.T, store authn.KeyStore, keys ...authn.Key) {
	t.Helper()
	for _, key := range keys {
		if err := store.AddKey(t.Context(), key); err != nil {
			t.Fatalf("adding %s: %v", key.ID, err)
		}
	}
}

// wantKey reads a key in every way. It tells a nil slice from an empty one.
func wantKey(t *testing.T, store authn.KeyStore, want authn.Key) {
	t.Helper()
	if got, err := store.KeyByID(t.Context(), want.ID); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("KeyByID = %#v, %v\nwant %#v", got, err, want)
	}
	if got, err := store.KeyByHash(t.Context(), want.Hash); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("KeyByHash = %#v, %v\nwant %#v", got, err, want)
	}
	listed, err := store.Keys(t.Context(), want.Tenant, "", 100)
	if err != nil || !slices.ContainsFunc(listed, func(got authn.Key) bool { return reflect.DeepEqual(got, want) }) {
		t.Errorf("Keys = %#v, %v\nwant among them %#v", listed, err, want)
	}
}

func keysComeBackAsStored(t *testing.T, store authn.KeyStore) {
	apollo := middleware.Scope{Kind: "project", ID: "apollo"}
	for id, change := range map[string]func(*authn.Key){
		"not narrowed":        func(k *authn.Key) { k.Only.Permissions = nil },
		"narrowed to nothing": func(k *authn.Key) { k.Only.Permissions = []string{} },
		"narrowed":            func(k *authn.Key) { k.Only = middleware.Narrowing{Permissions: []string{"b", "a:*"}, Scope: apollo} },
		"granted twice": func(k *authn.Key) {
			k.Grants = []middleware.Grant{{Role: "editor", Scope: apollo}, {Permissions: []string{"read"}}}
		},
		"disabled":        func(k *authn.Key) { k.Enabled = false },
		"timed":           func(k *authn.Key) { k.Expires, k.LastUsed = sampleTime.AddDate(500, 0, 0), sampleTime.Add(time.Minute) },
		"expired in 1970": func(k *authn.Key) { k.Expires = time.Unix(0, 0).UTC() },
		awkwardText:       func(k *authn.Key) { k.Tenant, k.User, k.Name = awkwardText, awkwardText+"u", awkwardText+"n" },
	} {
		key := sampleKey(id, "acme")
		change(&key)
		addKeys(t, store, key)
		wantKey(t, store, key)
	}
}

func unknownKeyIsErrNoKey(t *testing.T, store authn.KeyStore) {
	key := sampleKey("key_a", "acme")
	addKeys(t, store, key)
	for _, id := range []string{"", "key_b", "KEY_A", "key_%", awkwardText} {
		_, byID := store.KeyByID(t.Context(), id)
		_, byHash := store.KeyByHash(t.Context(), sha256.Sum256([]byte(id)))
		for method, err := range map[string]error{
			"KeyByID": byID, "KeyByHash": byHash,
			"RevokeKey": store.RevokeKey(t.Context(), id), "TouchKey": store.TouchKey(t.Context(), id, sampleTime),
		} {
			if !errors.Is(err, authn.ErrNoKey) {
				t.Errorf("%s(%q) = %v, want ErrNoKey", method, id, err)
			}
		}
	}
	wantKey(t, store, key)
}

func keysAreNeverReplaced(t *testing.T, store authn.KeyStore) {
	first := sampleKey("key_a", "acme")
	addKeys(t, store, first)
	sameID, sameHash := sampleKey("key_b", "globex"), sampleKey("key_c", "globex")
	sameID.ID, sameHash.Hash = first.ID, first.Hash
	for what, key := range map[string]authn.Key{"id": sameID, "hash": sameHash} {
		if store.AddKey(t.Context(), key) == nil {
			t.Errorf("a second key with the same %s was accepted", what)
		}
	}
	wantKey(t, store, first)
}

func oneRacingAddWins(t *testing.T, store authn.KeyStore) {
	var racers sync.WaitGroup
	var wins atomic.Int32
	for i := range 16 {
		racers.Go(func() {
			key := sampleKey(fmt.Sprint(i), "acme")
			key.ID = "key_a"
			if store.AddKey(t.Context(), key) == nil {
				wins.Add(1)
			}
		})
	}
	if racers.Wait(); wins.Load() != 1 {
		t.Errorf("%d adds of one id succeeded, want 1", wins.Load())
	}
}

func keysArePagedByID(t *testing.T, store authn.KeyStore) {
	addKeys(t, store, sampleKey("d", "acme"), sampleKey("b", "globex"), sampleKey("a", "acme"), sampleKey("c", "acme"), sampleKey("Z", "Acme"))
	for _, page := range []struct {
		tenant, after string
		limit         int
		want          string
	}{
		{"", "", 10, "Zabcd"}, {"", "a", 2, "bc"}, {"", "d", 10, ""},
		{"acme", "", 10, "acd"}, {"acme", "", 2, "ac"}, {"acme", "b", 10, "cd"}, {"acme", "c", 10, "d"},
		{"%", "", 10, ""}, {"", "", 0, ""}, {"", "", -1, ""},
	} {
		keys, err := store.Keys(t.Context(), page.tenant, page.after, page.limit)
		var got []string
		for _, key := range keys {
			got = append(got, key.ID)
		}
		if err != nil || strings.Join(got, "") != page.want {
			t.Errorf("page %+v holds %q, %v", page, got, err)
		}
	}
}

func keyChangesTouchOneField(t *testing.T, store authn.KeyStore) {
	key, other := sampleKey("key_a", "acme"), sampleKey("key_b", "acme")
	addKeys(t, store, key, other)
	key.Enabled = false
	for range 2 {
		if err := store.RevokeKey(t.Context(), key.ID); err != nil {
			t.Fatal(err)
		}
		wantKey(t, store, key)
	}
	key.LastUsed = sampleTime.Add(time.Hour)
	if err := store.TouchKey(t.Context(), key.ID, key.LastUsed.In(time.FixedZone("east", 7200))); err != nil {
		t.Fatal(err)
	}
	wantKey(t, store, key)
	wantKey(t, store, other)
}

func keysAuthenticateTheirOwner(t *testing.T, store authn.KeyStore) {
	token, key, err := authn.CreateKey(t.Context(), store, sampleKey("", "acme"))
	if err != nil {
		t.Fatal(err)
	}
	if caller, err := authn.StoredKeys(store)(t.Context(), token, nil); err != nil || caller.Key != key.ID || caller.User != key.User {
		t.Errorf("the key signed in %+v, %v", caller, err)
	}
	if err := store.RevokeKey(t.Context(), key.ID); err != nil {
		t.Fatal(err)
	}
	if _, err := authn.StoredKeys(store)(t.Context(), token, nil); !errors.Is(err, authn.ErrDisabled) {
		t.Errorf("the revoked key got %v, want ErrDisabled", err)
	}
}

package authn_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// oneKey is a store that holds the last key added.
type oneKey struct {
	authn.KeyStore
	key            authn.Key
	outage         error
	reads, touches int
}

func (s *oneKey) AddKey(_ context.Context, key authn.Key) error {
	s.key = key
	return s.outage
}

func (s *oneKey) found(matches bool) (authn.Key, error) {
	if s.reads++; !matches {
		return authn.Key{}, authn.ErrNoKey
	}
	return s.key, s.outage
}

func (s *oneKey) KeyByHash(_ context.Context, hash [sha256.Size]byte) (authn.Key, error) {
	return s.found(hash == s.key.Hash)
}

func (s *oneKey) KeyByID(_ context.Context, id string) (authn.Key, error) {
	return s.found(id == s.key.ID)
}

func (s *oneKey) TouchKey(_ context.Context, _ string, at time.Time) error {
	s.key.LastUsed = at
	s.touches++
	return io.EOF // A failure here must not refuse the key.
}

var viewerKey = authn.Key{Tenant: "acme", User: "ann", Grants: []middleware.Grant{{Role: "viewer"}}, Only: middleware.Narrowing{Permissions: []string{}}}

func storeWithKey(t *testing.T) (store *oneKey, token string) {
	store = &oneKey{}
	token, _, err := authn.CreateKey(t.Context(), store, viewerKey)
	if err != nil {
		t.Fatal(err)
	}
	return store, token
}

func TestAKeyIsRandomAndOnlyItsHashIsStored(t *testing.T) {
	store, token := storeWithKey(t)
	_, other := storeWithKey(t)
	if !regexp.MustCompile("^mcpsafe_[0-9a-f]{64}$").MatchString(token) || token == other ||
		store.key.Hash != sha256.Sum256([]byte(token)) || strings.Contains(fmt.Sprint(store.key), token[8:20]) {
		t.Errorf("%s is stored as %+v", token, store.key)
	}
	got, err := authn.StoredKeys(store)(t.Context(), token, nil)
	if want := (middleware.Principal{Tenant: "acme", User: "ann", Key: store.key.ID, Grants: viewerKey.Grants, Only: viewerKey.Only}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAnIncompleteKeyIsNotCreated(t *testing.T) {
	for want, spoil := range map[string]func(*authn.Key){
		"a tenant":       func(k *authn.Key) { k.Tenant = "" },
		"a user":         func(k *authn.Key) { k.User = "" },
		"needs a grant":  func(k *authn.Key) { k.Grants = nil },
		"grant is empty": func(k *authn.Key) { k.Grants = []middleware.Grant{{}} },
		"project=\"":     func(k *authn.Key) { k.Only.Scope.Kind = "project" },
		"\"=apollo":      func(k *authn.Key) { k.Grants = []middleware.Grant{{Role: "r", Scope: middleware.Scope{ID: "apollo"}}} },
	} {
		spec, store := viewerKey, &oneKey{}
		spoil(&spec)
		if _, _, err := authn.CreateKey(t.Context(), store, spec); err == nil || !strings.Contains(err.Error(), want) || store.key.ID != "" {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if token, _, err := authn.CreateKey(t.Context(), &oneKey{outage: io.EOF}, viewerKey); token != "" || !errors.Is(err, io.EOF) {
		t.Errorf("in an outage: %q, %v", token, err)
	}
}

func TestAChangeToAKeyArrivesInHalfASecondWithItsOwnRefusal(t *testing.T) {
	for want, change := range map[error]func(*oneKey){
		authn.ErrDisabled: func(s *oneKey) { s.key.Enabled = false },
		authn.ErrExpired:  func(s *oneKey) { s.key.Expires = time.Now().Add(500 * time.Millisecond) },
		authn.ErrUnknown:  func(s *oneKey) { s.key = authn.Key{} },
		io.EOF:            func(s *oneKey) { s.outage = io.EOF },
	} {
		synctest.Test(t, func(t *testing.T) {
			store, token := storeWithKey(t)
			keys := authn.StoredKeys(store)
			caller, err := keys(t.Context(), token, nil)
			if _, resolved, failure := authn.ResolveKeys(store)(t.Context(), caller); err != nil || failure != nil || !reflect.DeepEqual(resolved, caller) {
				t.Fatalf("got %v, %v, resolved as %v, %v", caller, err, resolved, failure)
			}
			change(store)
			time.Sleep(500 * time.Millisecond)
			_, err = keys(t.Context(), token, nil)
			_, _, resolving := authn.ResolveKeys(store)(t.Context(), caller)
			if !errors.Is(err, want) || !errors.Is(resolving, want) || codeOf(err) != codeOf(want) {
				t.Errorf("got %v and %v, want %v", err, resolving, want)
			}
		})
	}
}

func TestTheStoreIsSparedJunkAndRepeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, token := storeWithKey(t)
		keys := authn.StoredKeys(store)
		for _, junk := range []string{"", token + "0", token[:len(token)-1], strings.ToUpper(token)} {
			if _, err := keys(t.Context(), junk, nil); !errors.Is(err, authn.ErrUnknown) {
				t.Errorf("%q: %v", junk, err)
			}
		}
		for range 900 {
			if _, err := keys(t.Context(), token, nil); err != nil {
				t.Fatal(err)
			}
			time.Sleep(100 * time.Millisecond)
		}
		if store.reads != 180 || store.touches != 2 {
			t.Errorf("90 seconds took %d reads and %d writes, want 180 and 2", store.reads, store.touches)
		}
	})
}

func TestAnApplicationCanBuildAKeyError(t *testing.T) {
	for enabled, want := range map[bool]error{false: authn.ErrDisabled, true: authn.ErrExpired} {
		err := &authn.KeyError{Key: authn.Key{ID: "k7", Enabled: enabled}}
		if !errors.Is(err, want) || err.Error() != "k7: "+want.Error() {
			t.Errorf("enabled %v: got %v, want %v", enabled, err, want)
		}
	}
}

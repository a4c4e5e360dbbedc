package sqlite_test

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

var (
	secretA = strings.Repeat("a", 32)
	secretB = strings.Repeat("b", 32)
	secretC = strings.Repeat("c", 32)
)

func useSecrets(t *testing.T, current, old string) {
	t.Setenv("MCPSAFE_SECRET", current)
	t.Setenv("MCPSAFE_OLD_SECRETS", old)
}

func secretsOf(t *testing.T, path string) (secrets []string) {
	t.Helper()
	store := open(t, path)
	defer store.Close()
	for _, secret := range store.Secrets() {
		secrets = append(secrets, string(secret))
	}
	return secrets
}

func wantSecrets(t *testing.T, path string, want ...string) {
	t.Helper()
	if got := secretsOf(t, path); !slices.Equal(got, want) {
		t.Errorf("the secrets are %q, want %q", got, want)
	}
}

func TestFileSecretIsRandomAndLasts(t *testing.T) {
	useSecrets(t, "", "")
	path := newPath(t)
	first := secretsOf(t, path)
	if len(first) != 1 || len(first[0]) != 64 || slices.Equal(first, secretsOf(t, newPath(t))) {
		t.Fatalf("the secrets are %q, want one of 256 random bits", first)
	}
	wantSecrets(t, path, first...)

	needsUnix(t)
	link := newPath(t)
	if err := os.Symlink(path, link); err != nil {
		t.Fatal(err)
	}
	wantSecrets(t, link, first...)
}

func TestAnotherSecretOrNoneIsRefused(t *testing.T) {
	path := newPath(t)
	useSecrets(t, secretA+"\n", "")
	wantSecrets(t, path, secretA)

	useSecrets(t, secretB, secretC)
	if text := wantRefusal(t, path, "not the one in MCPSAFE_SECRET"); strings.Contains(text, secretB) {
		t.Errorf("the secret is in %q", text)
	}
	useSecrets(t, "", "")
	wantRefusal(t, path, "MCPSAFE_SECRET is not set")
	if _, err := os.Stat(path + ".secret"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a secret file was made: %v", err)
	}
	useSecrets(t, secretA, "")
	wantSecrets(t, path, secretA)
	if strings.Contains(string(filesBeside(t, path)["mcpsafe.db"]), secretA) {
		t.Error("the secret is in the database")
	}
}

func TestLostOrSwappedSecretFileIsRefused(t *testing.T) {
	useSecrets(t, "", "")
	path := newPath(t)
	open(t, path).Close()
	writeFile(t, path+".secret", secretA)
	wantRefusal(t, path, "restore the file that belongs to it")
	writeFile(t, path+".secret", "")
	wantRefusal(t, path, "restore the file from a backup")
	os.Remove(path + ".secret")
	wantRefusal(t, path, "does not exist")

	asOutsider(t, path, `DELETE FROM secret_fingerprint`) // The documented way to give up a lost secret.
	if got := secretsOf(t, path); len(got) != 1 {
		t.Errorf("the secrets are %q, want a new one", got)
	}
}

func TestSecretRotates(t *testing.T) {
	path := newPath(t)
	useSecrets(t, "", "")
	fromFile := secretsOf(t, path)[0]
	useSecrets(t, secretA, "")
	wantRefusal(t, path, "mcpsafe.db.secret")

	useSecrets(t, secretA, fromFile)
	wantSecrets(t, path, secretA, fromFile)
	useSecrets(t, "", "")
	wantRefusal(t, path, "set MCPSAFE_SECRET")

	// In a rolling change, processes start with either order.
	useSecrets(t, secretB, " "+secretA+" , "+fromFile+",")
	wantSecrets(t, path, secretB, secretA, fromFile)
	useSecrets(t, secretA, secretB)
	wantSecrets(t, path, secretA, secretB)
	useSecrets(t, secretB, secretA)
	wantSecrets(t, path, secretB, secretA)

	useSecrets(t, secretA, "")
	wantRefusal(t, path, "MCPSAFE_OLD_SECRETS")
	useSecrets(t, secretB, "")
	wantSecrets(t, path, secretB)
}

func TestBadSecretsAreRefused(t *testing.T) {
	for want, secrets := range map[string][2]string{
		"shorter than 32":                 {secretA[1:], ""},
		"longer than 1024":                {strings.Repeat("a", 1025), ""},
		"has a comma":                     {secretA + ",x", ""},
		"secret 2 of MCPSAFE_OLD_SECRETS": {secretA, secretB + ",short"},
		"more than 16":                    {secretA, strings.Repeat(secretB+",", 17)},
		"MCPSAFE_SECRET is not":           {"", secretA},
	} {
		useSecrets(t, secrets[0], secrets[1])
		wantRefusal(t, newPath(t), want)
	}
}

func TestCallerCannotChangeTheSecrets(t *testing.T) {
	useSecrets(t, secretA, "")
	store := open(t, newPath(t))
	clear(store.Secrets()[0])
	if got := string(store.Secrets()[0]); got != secretA {
		t.Errorf("the secret became %q", got)
	}
}

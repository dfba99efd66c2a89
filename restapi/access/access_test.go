package access

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func parseLogins(t *testing.T, logins ...Login) *Logins {
	t.Helper()
	text := "# our logins\r\n"
	for _, login := range logins {
		entry, err := login.Entry()
		if err != nil {
			t.Fatal(err)
		}
		text += string(entry)
	}
	parsed, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func basic(ctx context.Context, name, secret string) *http.Request {
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	r.SetBasicAuth(name, secret)
	return r
}

func TestLimits(t *testing.T) {
	token, hash := NewToken()
	shop := Login{Name: "shop", Roles: []Role{Ingest, Query}, Connectors: []string{"clicks"}, Hash: hash}
	logins := parseLogins(t, shop)
	l, err := logins.Identify(basic(t.Context(), "shop", token))
	rightRoles := l.Has(Ingest) && !l.Has(Read)
	onlyClicks := l.MayUse(Ingest, "clicks") && !l.MayUse(Ingest, "orders") && !l.MayUse(Ingest, "")
	if err != nil || !rightRoles || !onlyClicks || !l.MayUse(Query, "any") {
		t.Errorf("got %+v, %v", l, err)
	}
	for _, secret := range []string{"", hash, token + "x"} {
		if _, err := logins.Identify(basic(t.Context(), "shop", secret)); !errors.Is(err, ErrRefused) {
			t.Errorf("the secret %q gives %v", secret, err)
		}
	}
}

func TestParseRefusesInvalidLoginsWithoutQuotingSecrets(t *testing.T) {
	_, hash := NewToken()
	head := "- name: a\n  hash: " + hash + "\n  "
	for text, words := range map[string]string{
		"":                     "new-login",
		"a:SECRET":             "new-login",
		head + "roles: [root]": "not admin, read",
		head + "roles: [peer]": "not admin, read",
		head + "roles: []":     "give a role",
		head + "roles: admin":  "list of roles",
		head + "roles: [ingest]\n  connector: [a]":         "optionally",
		head + "roles: [ingest]\n  connectors:":            "optionally",
		head + "roles: [read]\n  connectors: [a]":          "limits only",
		head + "roles: [query, admin]\n  pipes: [a]":       "limits only",
		head + "roles: [read]\n" + head + "roles: [admin]": "line 4",
		"- {name: a, roles: [read], hash: SECRET}":         "its hash",
	} {
		_, err := Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q gives %v, want %q", text, err, words)
		}
	}
}

func TestSlowHashRunsOnlyUntilThePasswordIsKnown(t *testing.T) {
	const password = "correct horse battery"
	hash, err := HashPassword(password)
	if err != nil {
		t.Fatal(err)
	}
	logins := parseLogins(t,
		Login{Name: "ann", Roles: []Role{Read}, Hash: hash},
		Login{Name: "bob", Roles: []Role{Read}, Hash: hash})
	check := func(ctx context.Context, name, secret string, want error) {
		t.Helper()
		if _, err := logins.Identify(basic(ctx, name, secret)); !errors.Is(err, want) {
			t.Errorf("%s:%s gives %v, want %v", name, secret, err, want)
		}
	}
	check(t.Context(), "ann", password, nil)
	check(t.Context(), "bob", "wrong", ErrRefused)
	if len(logins.hashing) == 0 {
		t.Error("there is no cooldown after a wrong password")
	}

	// With the hash taken and no time to wait, only what needs no hash is answered.
	logins.hashing = make(chan struct{})
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	check(impatient, "ann", password, nil)
	check(impatient, "ann", "wrong", ErrRefused)
	check(impatient, "nobody", password, ErrRefused)
	check(impatient, "bob", password, ErrBusy)
}

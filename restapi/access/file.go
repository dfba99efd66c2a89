package access

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/bcrypt"
)

const minPasswordLength = 12

var (
	tokenHash   = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	loginFields = []string{"name", "roles", "connectors", "pipes", "hash"}
)

// digest is a fast hash. That is enough for a token, which is too random to guess.
func digest(secret string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(secret))) }

// NewToken returns a random secret and its hash.
func NewToken() (token, hash string) {
	token = "mr_" + rand.Text()
	return token, digest(token)
}

// HashPassword returns a slow hash, for a secret that a person chose.
func HashPassword(password string) (string, error) {
	if len(password) < minPasswordLength {
		return "", fmt.Errorf("a password needs at least %d characters", minPasswordLength)
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	return string(hash), err
}

// Entry returns the text to append to an auth file.
func (l Login) Entry() ([]byte, error) {
	if err := l.check(); err != nil {
		return nil, err
	}
	return yaml.Marshal([]Login{l})
}

// Parse reads an auth file. Its errors quote no value, since someone may have written a secret
// where its hash belongs.
func Parse(text []byte) (*Logins, error) {
	var nodes []yaml.Node
	if yaml.Unmarshal(text, &nodes) != nil || len(nodes) == 0 {
		return nil, errors.New("it is not a YAML list of logins; append what `millrace new-login` prints")
	}
	logins := &Logins{byName: map[string]*entry{}, byToken: map[string]*entry{}, hashing: make(chan struct{}, 1)}
	for _, node := range nodes {
		login, err := decode(node)
		if err == nil {
			err = logins.add(login)
		}
		if err != nil {
			return nil, fmt.Errorf("the login at line %d: %w", node.Line, err)
		}
	}
	return logins, nil
}

func decode(node yaml.Node) (login Login, err error) {
	errShape := errors.New("write name, hash and a list of roles, and optionally lists of connectors and pipes")
	var fields map[string]yaml.Node
	if node.Decode(&fields) != nil || node.Decode(&login) != nil {
		return login, errShape
	}
	for name, value := range fields {
		// A limit that is mistyped or left blank must not read as no limit.
		if !slices.Contains(loginFields, name) || value.ShortTag() == "!!null" {
			return login, errShape
		}
	}
	return login, login.check()
}

func (ls *Logins) add(login Login) error {
	e := &entry{Login: login, verifying: make(chan struct{}, 1)}
	_, notBcrypt := bcrypt.Cost([]byte(login.Hash))
	switch {
	case ls.byName[login.Name] != nil || ls.byToken[login.Hash] != nil:
		return errors.New("an earlier login has the same name or secret; keep one")
	case tokenHash.MatchString(login.Hash):
		ls.byToken[login.Hash] = e
		e.secretDigest.Store(&login.Hash)
	case notBcrypt != nil:
		return errors.New("its hash is not one that `millrace new-login` prints")
	}
	ls.byName[login.Name] = e
	return nil
}

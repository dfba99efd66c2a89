// Package access reads the auth file, and says who a caller is and what they may do.
package access

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// Role is what a route requires of its caller.
type Role string

// A login has Read, Admin, Ingest or Query. Admin includes the other three.
const (
	// Open routes need no login.
	Open   Role = "open"
	Read   Role = "read"
	Admin  Role = "admin"
	Ingest Role = "ingest"
	Query  Role = "query"
	// Peer routes are for the workers of one cluster, and for no login.
	Peer Role = "peer"
)

var loginName = regexp.MustCompile(`^[\w.@-]{1,100}$`)

// Login is one entry of the auth file.
type Login struct {
	Name  string `yaml:"name"`
	Roles []Role `yaml:"roles,flow"`
	// Connectors limits Ingest, and Pipes limits Query. Nil is no limit.
	Connectors []string `yaml:"connectors,flow,omitempty"`
	Pipes      []string `yaml:"pipes,flow,omitempty"`
	Hash       string   `yaml:"hash"`
}

// Has reports whether the login has a role, whatever its limits.
func (l Login) Has(role Role) bool {
	return slices.Contains(l.Roles, role) || (role != Peer && slices.Contains(l.Roles, Admin))
}

// MayUse reports whether a role's limit lets the login use a connector or a pipe.
func (l Login) MayUse(role Role, name string) bool {
	var limit []string
	switch role {
	case Ingest:
		limit = l.Connectors
	case Query:
		limit = l.Pipes
	}
	return limit == nil || slices.Contains(limit, name)
}

// check validates a login. It also rejects a limit that would have no effect, since its author relies on it.
func (l Login) check() error {
	for _, role := range l.Roles {
		if !slices.Contains([]Role{Admin, Read, Ingest, Query}, role) {
			return fmt.Errorf("the role %q is not admin, read, ingest or query", role)
		}
	}
	switch {
	case !loginName.MatchString(l.Name):
		return errors.New("a name has up to 100 letters, digits and . _ - @")
	case len(l.Roles) == 0:
		return errors.New("give a role: admin, read, ingest or query")
	case l.Connectors != nil && (l.Has(Admin) || !l.Has(Ingest)):
		return errors.New("connectors limits only the ingest role, of a login that is no admin")
	case l.Pipes != nil && (l.Has(Admin) || !l.Has(Query)):
		return errors.New("pipes limits only the query role, of a login that is no admin")
	}
	return nil
}

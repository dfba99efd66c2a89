package rig

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

// Password has characters that need escaping in a URL.
const Password = "s3cret :@/é"

// User returns the XML of a user with Password and the grants.
func User(name string, grants ...string) string {
	return UserWithProfile(name, "default", grants...)
}

// UserWithProfile is User with a settings profile.
func UserWithProfile(name, profile string, grants ...string) string {
	var xml string
	for _, grant := range grants {
		xml += "<query>GRANT " + grant + "</query>"
	}
	return fmt.Sprintf("<%s><password>%s</password><profile>%s</profile><grants>%s</grants></%[1]s>", name, Password,
		profile, xml)
}

// DocumentedGrants are the grants that docs/clickhouse.md lists for a plain table.
func DocumentedGrants(onTables ...string) []string {
	return append(onTables, "SELECT ON system.parts", "SELECT ON system.merge_tree_settings",
		"CREATE TEMPORARY TABLE ON *.*")
}

// WantNoPassword fails the test if err shows Password.
func WantNoPassword(t *testing.T, err error) {
	t.Helper()
	encoded := base64.StdEncoding.EncodeToString([]byte("u:" + Password))
	if text := err.Error(); strings.Contains(text, "s3cret") || strings.Contains(text, encoded) {
		t.Errorf("the password is in: %v", err)
	}
}

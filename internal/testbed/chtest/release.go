package chtest

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"testing"

	"millrace/internal/testbed"
)

const releaseVariable = "MILLRACE_TEST_CLICKHOUSE_RELEASE"

// A build is where the test bed's servers come from. If neither field is set, they are the embedded
// engine, which cannot hold Replicated tables.
type build struct {
	binary string // the path of a clickhouse binary
	wheel  *wheel
}

func (b build) embedded() bool { return b == build{} }

// ChosenRelease returns the release that MILLRACE_TEST_CLICKHOUSE_RELEASE names, if any.
func ChosenRelease() string { return os.Getenv(releaseVariable) }

func chosenBuild() (build, error) { return buildOf(ChosenRelease()) }

func buildOf(release string) (build, error) {
	switch {
	case release == "":
		binary, _ := exec.LookPath("clickhouse") // without one, the engine is embedded
		return build{binary: binary}, nil
	case release == engineRelease:
		return build{}, nil
	case wheels[release] != nil:
		return build{wheel: wheels[release]}, nil
	default:
		return build{}, fmt.Errorf("%s is %q: use 24.8, 25.8 or %s, or leave it unset", releaseVariable,
			release, engineRelease)
	}
}

// AtLeast reports whether the server is of this release, such as "25.3", or a later one.
func (c Client) AtLeast(t testing.TB, release string) bool {
	t.Helper()
	version, err := Client{URL: c.URL}.Query(context.Background(), "SELECT version()")
	testbed.Must(t, err)
	return slices.Compare(yearAndMonth(t, version), yearAndMonth(t, release)) >= 0
}

// Needs skips the test if the server is older than the release that brought the feature.
// MILLRACE_TEST_NO_SKIP allows that.
func (c Client) Needs(t testing.TB, release, feature string) {
	t.Helper()
	if !c.AtLeast(t, release) {
		t.Skipf("%s needs ClickHouse %s", feature, release)
	}
}

func yearAndMonth(t testing.TB, version string) []int {
	t.Helper()
	var year, month int
	if _, err := fmt.Sscanf(version, "%d.%d", &year, &month); err != nil {
		t.Fatalf("%q is no release of ClickHouse: %v", version, err)
	}
	return []int{year, month}
}

// AnyType returns the same database with the settings that allow experimental column types, for statements that name
// such a type. The server's other clients do not get these settings.
func (db *DB) AnyType() *DB {
	db.t.Helper()
	lenient := *db
	lenient.Settings = url.Values{}
	for _, name := range db.Lines("SELECT name FROM system.settings WHERE value = '0' AND NOT is_obsolete AND " +
		"match(name, '^allow_(experimental_.*_type|suspicious_.*_types)$')") {
		lenient.Settings.Set(name, "1")
	}
	return &lenient
}

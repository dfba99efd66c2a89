package settings

import (
	"slices"
	"strings"

	"millrace/connectors/clickhouse/transport"
)

// OldestMajor and OldestMinor are the oldest supported release. Release 24.7 reworked how views deduplicate. Before it,
// a block that the source table dropped as a duplicate never reached a view that had failed the first time.
// 24.8 is the first long-term release with that change.
const OldestMajor, OldestMinor = 24, 8

// IsSupported reports whether a server of that version deduplicates through views.
func IsSupported(version string) bool { return AtLeast(version, OldestMajor, OldestMinor) }

// AtLeast reports whether a version such as "26.7.2.1" is major.minor or later.
func AtLeast(version string, major, minor int64) bool {
	year, month, _ := strings.Cut(Series(version), ".")
	return slices.Compare([]int64{transport.Int(year), transport.Int(month)}, []int64{major, minor}) >= 0
}

// Series shortens a version such as "26.7.2.1" to "26.7".
func Series(version string) string {
	parts := strings.Split(version, ".")
	return strings.Join(parts[:min(2, len(parts))], ".")
}

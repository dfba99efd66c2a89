package migrate

import (
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/migrate/ddl"
	"millrace/internal/dbname"
)

const (
	// A MergeTree table that is not replicated remembers the tokens of its blocks only with windowSetting.
	windowSetting = "non_replicated_deduplication_window"
	windowSize    = "10000"
	// With blockNumberSetting, the rows of one insert can still be found after a merge.
	blockNumberSetting = "enable_block_number_column"
)

// missingSettings returns the assignments that give a table the settings that table.prepare would.
func missingSettings(engine string, present map[string]string) []string {
	var missing []string
	family := strings.TrimPrefix(strings.TrimPrefix(engine, "Replicated"), "Shared")
	// A number with fewer digits is a smaller window.
	if family == engine && strings.HasSuffix(engine, "MergeTree") && len(present[windowSetting]) < len(windowSize) {
		missing = append(missing, windowSetting+" = "+windowSize)
	}
	if family == "MergeTree" && !slices.Contains([]string{"1", "true"}, present[blockNumberSetting]) {
		missing = append(missing, blockNumberSetting+" = 1")
	}
	return missing
}

// addMissingSettings adds an ALTER for a table that exists.
func (im *importer) addMissingSettings(name dbname.Table, t *ddl.Table) {
	missing := missingSettings(t.Engine, t.Settings)
	if len(missing) == 0 {
		return
	}
	alter := fmt.Sprintf("ALTER TABLE %s%s MODIFY SETTING %s",
		sqltext.TableName(name), t.OnCluster, strings.Join(missing, ", "))
	im.preparations = append(im.preparations, alter)
	if strings.HasPrefix(t.Engine, "Replicated") && t.OnCluster == "" {
		im.note("Replicas do not share settings. Run the ALTER of %s on each replica.", name)
	}
}

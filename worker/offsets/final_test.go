package offsets

import (
	"testing"

	"millrace/connectors/kafka"
	"millrace/internal/topic"
)

func TestAFinalCommitReplacesNoOtherLoadersCommit(t *testing.T) {
	p := topic.Partition{Topic: "t"}
	own := kafka.CommitMetadata{Cluster: "here", Final: true}
	for name, c := range map[string]struct {
		committed int64
		members   []string
		wantKept  bool
		wantErr   bool
	}{
		"behind":                      {committed: 3, wantKept: true},
		"ahead":                       {committed: 9},
		"behind, with a live member":  {committed: 3, members: []string{"consumer"}, wantErr: true},
		"as far, with a live member":  {committed: 5, members: []string{"consumer"}},
		"as far, with no live member": {committed: 5, wantKept: true},
	} {
		commits := map[topic.Partition]kafka.Commit{p: {Offset: c.committed}}
		offsets := map[topic.Partition]int64{p: 5}
		err := dropTakenOver(kafka.Group{Members: c.members, Commits: commits}, commits, own, offsets)
		if _, kept := offsets[p]; kept != c.wantKept || (err != nil) != c.wantErr {
			t.Errorf("a commit that is %s: kept is %t, and the error %v", name, kept, err)
		}
	}
}

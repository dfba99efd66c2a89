package deadletter

import (
	"testing"

	"millrace/connectors/record"
)

func TestForeignRecordIsNoDeadLetter(t *testing.T) {
	for _, headers := range [][]record.Header{nil, {{Key: []byte(headerTopic), Value: []byte("events")}}} {
		if parsed, ok := Parse(&record.Record{Headers: headers}); ok {
			t.Errorf("parsed %+v", parsed)
		}
	}
}

package deadletter

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Retention is how long a dead-letter topic keeps its records. The zero value keeps them for ever.
type Retention struct {
	Topic string
	// Millis and Bytes are nil where there is no limit.
	Millis, Bytes *int64
	// Unknown says that the cluster did not give retention.ms.
	Unknown bool
}

// RetentionOf reads the retention from a topic's settings.
func RetentionOf(topic string, settings map[string]string) Retention {
	r := Retention{Topic: topic}
	if millis, err := strconv.ParseInt(settings["retention.ms"], 10, 64); err != nil {
		r.Unknown = true
	} else if millis >= 0 {
		r.Millis = &millis
	}
	if bytes, err := strconv.ParseInt(settings["retention.bytes"], 10, 64); err == nil && bytes >= 0 {
		r.Bytes = &bytes
	}
	return r
}

// Warning says when dead letters are deleted, or is empty if they never are.
func (r Retention) Warning() string {
	if r.Unknown {
		return fmt.Sprintf("the cluster does not say how long dead-letter topic %s keeps its records. "+
			"Check its retention, and that it is not compacted", r.Topic)
	}
	var limits []string
	if r.Millis != nil {
		limits = append(limits, fmt.Sprintf("after %s (retention.ms=%d)", inDays(*r.Millis), *r.Millis))
	}
	if r.Bytes != nil {
		limits = append(limits, fmt.Sprintf("once it holds over %d bytes (retention.bytes)", *r.Bytes))
	}
	if len(limits) == 0 {
		return ""
	}
	return fmt.Sprintf("dead-letter topic %s deletes dead letters %s. Replay them before that, or raise its retention",
		r.Topic, strings.Join(limits, ", or "))
}

// inDays formats a duration. One of two days or more is rounded down to whole days.
func inDays(millis int64) string {
	const day = 24 * time.Hour
	if days := millis / day.Milliseconds(); days >= 2 {
		return fmt.Sprint(days, " days")
	}
	return (time.Duration(millis) * time.Millisecond).String()
}

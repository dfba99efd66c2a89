package kafka

import "millrace/connectors/kafka/deadletter"

type (
	FailedRecord = deadletter.FailedRecord
	DeadLetter   = deadletter.Parsed
	Retention    = deadletter.Retention
)

var ParseDeadLetter = deadletter.Parse

package scan

// Range is FetchRange.
type Range = FetchRange

// Letters is DeadLetters.
var Letters = DeadLetters

package audit

// Range is Mismatch.
type Range = Mismatch

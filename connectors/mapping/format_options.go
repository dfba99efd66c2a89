package mapping

// FormatOptions are the format.* and schema.registry.* keys.
type FormatOptions struct{}

package fault

// KeyError is an error that one config key causes. Validation reports it under that key.
type KeyError struct {
	Key string
	Err error
}

func (e *KeyError) Error() string { return e.Key + ": " + e.Err.Error() }

func (e *KeyError) Unwrap() error { return e.Err }

// ForKey returns err as a KeyError, or nil if err is nil.
func ForKey(key string, err error) error {
	if err == nil {
		return nil
	}
	return &KeyError{Key: key, Err: err}
}

// KeyErrorf returns a KeyError with a formatted message.
func KeyErrorf(key, format string, args ...any) error {
	return &KeyError{Key: key, Err: Errorf(format, args...)}
}

// KeySetupf returns a setup fault that one config key causes.
func KeySetupf(key, format string, args ...any) error {
	return &Error{Kind: Setup, Err: KeyErrorf(key, format, args...)}
}

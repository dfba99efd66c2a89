package worker

import "millrace/worker/api"

// Verdict is api.ConfigDiff.
type Verdict = api.ConfigDiff

// KeyChange is api.KeyChange.
type KeyChange = api.KeyChange

// Changes is api.DiffKeys.
var Changes = api.DiffKeys

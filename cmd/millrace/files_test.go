package main

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"
)

func TestEveryCommandNamesUTF16(t *testing.T) {
	// With a byte-order mark, the YAML parser would read it.
	const text = "a\x00:\x00 \x00b\x00"
	dir := t.TempDir()
	file := write(t, dir, "A.SQL", text)
	for _, args := range [][]string{
		{"import", dir, "--out", filepath.Join(dir, "out")},
		{"apply", "-f", file},
		{"apply", "-f", "-"},
		{"preview", "-f", file},
		{"list", "--url", "https://127.0.0.1:1", "--ca", file},
		{"new-login", "me", "--role", "admin", "--password-stdin"},
		{"worker", "--defaults", file},
	} {
		var out bytes.Buffer
		code := run(t.Context(), args, strings.NewReader(text), &out, &out)
		if code == 0 || !strings.Contains(out.String(), "save it as UTF-8") {
			t.Errorf("%v exits with %d: %s", args, code, &out)
		}
	}
}

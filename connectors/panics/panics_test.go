package panics

import (
	"errors"
	"strings"
	"testing"
)

func TestGuardHidesThePanicsValue(t *testing.T) {
	err := Guard(func() error { panic("secret") })
	if !Is(err) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestGuardReturnsAnOrdinaryError(t *testing.T) {
	want := errors.New("failed")
	if err := Guard(func() error { return want }); !errors.Is(err, want) || Is(err) {
		t.Errorf("got %v", err)
	}
}

package formattest

import (
	"math/rand/v2"
	"strings"
)

// Random makes values for differential tests.
type Random struct{ *rand.Rand }

// NewRandom returns the same values for the same seed.
func NewRandom(seed int) Random { return Random{rand.New(rand.NewPCG(uint64(seed), 1))} }

// Pick returns one of the choices.
func Pick[T any](r Random, choices ...T) T { return choices[r.IntN(len(choices))] }

// Bits returns a number of any magnitude and sign.
func (r Random) Bits() int64 { return int64(r.Uint64()) >> Pick(r, 0, 0, 20, 33, 56, 63) }

// Text returns text with the characters that formats treat specially.
func (r Random) Text() string {
	var text strings.Builder
	for range Pick(r, 0, 1, 3, 20, 140) {
		text.WriteString(Pick(r, "a", "bcdefgh", "é", "😀", " ", `"`, `'`, `\`, "\n", "\r", "\t", ",", ";"))
	}
	return text.String()
}

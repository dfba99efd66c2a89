package mapping

// hashedBytes is the most bytes of a name that its nameHash holds. Names up to that length are equal if their
// hashes are.
const hashedBytes = 16

// nameHash is the length of a name, and its first and last bytes. Comparing two takes no branch on the length,
// which the processor could not predict when fields come in no fixed order.
type nameHash struct {
	head, tail uint64
	length     int
}

func hashName(name string) nameHash {
	n := len(name)
	four := func(i int) uint64 {
		s := name[i : i+4]
		return uint64(uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24)
	}
	switch {
	case n >= 4:
		// This is min(n-4, 4), for which the compiler would emit a branch.
		step := 4 + (n-8)&((n-8)>>63)
		return nameHash{head: four(0) | four(step)<<32, tail: four(n-4) | four(n-4-step)<<32, length: n}
	case n > 0:
		return nameHash{head: uint64(name[0]) | uint64(name[n/2])<<8, tail: uint64(name[n-1]), length: n}
	}
	return nameHash{}
}

// slot returns the name's index in a table whose size is a power of two.
func (h nameHash) slot(size int) int {
	const multiplier = 0x9E3779B97F4A7C15 // 2^64 divided by the golden ratio, as in Fibonacci hashing
	mixed := (h.head*multiplier ^ h.tail) + uint64(h.length)
	return int((mixed^mixed>>32)*multiplier>>40) & (size - 1)
}

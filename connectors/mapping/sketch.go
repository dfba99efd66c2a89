package mapping

// sketch is the length of a name and up to 16 of its bytes, which is all of most names. Comparing
// sketches takes no branch on the length, which fields in no fixed order would make unpredictable.
type sketch struct {
	head, tail uint64
	length     int
}

const sketchBytes = 16

func sketchOf(name string) sketch {
	n := len(name)
	four := func(i int) uint64 {
		s := name[i : i+4]
		return uint64(uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24)
	}
	switch {
	case n >= 4:
		// This is min(n-4, 4), for which the compiler would emit a branch.
		step := 4 + (n-8)&((n-8)>>63)
		return sketch{four(0) | four(step)<<32, four(n-4) | four(n-4-step)<<32, n}
	case n > 0:
		return sketch{uint64(name[0]) | uint64(name[n/2])<<8, uint64(name[n-1]), n}
	}
	return sketch{}
}

// slot picks one of a power of two.
func (s sketch) slot(slots int) int {
	const odd = 0x9E3779B97F4A7C15
	mixed := (s.head*odd ^ s.tail) + uint64(s.length)
	return int((mixed^mixed>>32)*odd>>40) & (slots - 1)
}

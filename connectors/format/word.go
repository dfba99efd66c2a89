package format

// These helpers let a scanner test eight bytes of text at once, in one uint64.

const (
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

// Word returns eight bytes of text from i on, the first in the lowest place.
func Word(text string, i int) uint64 {
	s := text[i : i+8]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// Marks sets the high bit of each byte of a Word that is c.
func Marks(w uint64, c byte) uint64 {
	w ^= ones * uint64(c)
	return ^(w&^highs + (highs - ones) | w) & highs
}

// DropFirst takes the first marked byte, if any, out of a Word and its Marks.
func DropFirst(w, marks uint64) (uint64, uint64) {
	before := marks&-marks>>7 - 1
	return w&before | w>>8&^before, marks & (marks - 1) >> 8
}

package column

import (
	"encoding/binary"
	"math"
	"net/netip"
	"strings"

	"github.com/google/uuid"

	"millrace/connectors/format"
)

func putUUID(b *buffer, v *format.Value) error {
	high, low, ok := canonicalUUID(v.S)
	if !ok || v.Kind != format.Text {
		var id uuid.UUID
		var err error
		if v.Kind == format.Bytes && len(v.S) == len(id) {
			copy(id[:], v.S)
		} else {
			id, err = uuid.Parse(unbraced(strings.TrimSpace(v.S)))
			if err != nil || (v.Kind != format.Text && !v.IsNumber()) {
				return b.reject(v, "it is not 16 bytes, or 32 hexadecimal digits, grouped 8-4-4-4-12 or not at all")
			}
		}
		high, low = binary.BigEndian.Uint64(id[:]), binary.BigEndian.Uint64(id[8:])
	}
	b.data = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b.data, high), low)
	return nil
}

// unbraced removes the braces around a UUID. It returns "" for any other text of that length, because uuid.Parse would
// ignore its first and last characters and accept it.
func unbraced(s string) string {
	if len(s) != 38 {
		return s
	}
	if s[0] == '{' && s[37] == '}' {
		return s[1:37]
	}
	return ""
}

// canonicalUUID is the fast path for the usual 8-4-4-4-12 form.
func canonicalUUID(s string) (high, low uint64, ok bool) {
	if len(s) != 36 || s[8] != '-' || s[13] != '-' || s[18] != '-' || s[23] != '-' {
		return 0, 0, false
	}
	a, badA := hexWord(format.Word(s, 0))
	b, badB := hexWord(format.Word(s, 9)&math.MaxUint32 | format.Word(s, 14)<<32)
	c, badC := hexWord(format.Word(s, 19)&math.MaxUint32 | format.Word(s, 24)<<32)
	d, badD := hexWord(format.Word(s, 28))
	return a<<32 | b, c<<32 | d, badA|badB|badC|badD == 0
}

// These have the lowest and the highest bit of each byte set, for working on eight characters at once.
const (
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

// hexWord reads eight hexadecimal digits at once. bad is not zero if one of them is something else.
func hexWord(w uint64) (n, bad uint64) {
	lower := w | ones*0x20
	digits := (w + ones*(0x80-'0')) &^ (w + ones*(0x7f-'9'))
	letters := (lower + ones*(0x80-'a')) &^ (lower + ones*(0x7f-'f')) & highs
	n = w&(ones*0x0f) + letters>>7*9
	n = (n<<4 | n>>8) & 0x00ff00ff00ff00ff
	n = (n<<8 | n>>16) & 0x0000ffff0000ffff
	return (n<<16 | n>>32) & math.MaxUint32, (w | ^(digits | letters)) & highs
}

func putIPv4(b *buffer, v *format.Value) error {
	if v.Kind == format.Int && v.Meaning != format.Year && v.N >= 0 && v.N <= math.MaxUint32 {
		b.appendFixed(uint64(v.N))
		return nil
	}
	address := b.parseAddress(v).Unmap()
	if !address.Is4() {
		return b.reject(v, "it is not an address such as 192.0.2.1")
	}
	bytes := address.As4()
	b.appendFixed(uint64(binary.BigEndian.Uint32(bytes[:])))
	return nil
}

func putIPv6(b *buffer, v *format.Value) error {
	address := b.parseAddress(v)
	if !address.IsValid() || address.Zone() != "" {
		return b.reject(v, "it is not an address such as 2001:db8::1 or 192.0.2.1")
	}
	bytes := address.As16()
	b.data = append(b.data, bytes[:]...)
	return nil
}

// parseAddress returns the zero Addr if v is not an address.
func (b *buffer) parseAddress(v *format.Value) (address netip.Addr) {
	if v.Kind == format.Text {
		address, _ = netip.ParseAddr(strings.TrimSpace(v.S))
	} else if v.Kind == format.Bytes && v.Meaning != format.BitField {
		address, _ = netip.AddrFromSlice([]byte(v.S))
		b.state.noteBytes(v)
	}
	return address
}

package format

import (
	"strings"
	"unsafe"
)

// IsContainer reports whether v is an Array or an Object.
func (v *Value) IsContainer() bool { return v.Kind >= Array }

// Inside returns all the values within an Array or Object, each before its own children.
func (v *Value) Inside() []Value {
	if v.Kind < Array {
		return nil
	}
	return unsafe.Slice(v, v.N+1)[1:]
}

// Span counts v and the values within it.
func (v *Value) Span() int {
	if v.Kind < Array {
		return 1
	}
	return int(v.N) + 1
}

// Children yields the elements of an Array or the fields of an Object.
func (v *Value) Children(yield func(*Value) bool) {
	inside := v.Inside()
	for i := 0; i < len(inside); i += inside[i].Span() {
		if !yield(&inside[i]) {
			return
		}
	}
}

// Len counts the children.
func (v *Value) Len() int {
	n := 0
	for range v.Children {
		n++
	}
	return n
}

// Field returns an Object's field of exactly this name, else one that differs in letter case, else
// nil. v may be nil.
func (v *Value) Field(name string) *Value {
	if v == nil || v.Kind != Object {
		return nil
	}
	for field := range v.Children {
		if field.Name == name {
			return field
		}
	}
	for field := range v.Children {
		if !startDifferently(field.Name, name) && strings.EqualFold(field.Name, name) {
			return field
		}
	}
	return nil
}

// startDifferently reports whether two names start with ASCII characters that differ in more than case.
func startDifferently(a, b string) bool {
	return a != "" && b != "" && a[0]|b[0] < 0x80 && a[0]|0x20 != b[0]|0x20
}

// Element returns an Array's element, or nil. v may be nil.
func (v *Value) Element(index int) *Value {
	if v == nil || v.Kind != Array {
		return nil
	}
	for element := range v.Children {
		if index == 0 {
			return element
		}
		index--
	}
	return nil
}

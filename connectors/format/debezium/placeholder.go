package debezium

import "millrace/connectors/format"

// What Debezium sends in place of a large value that an update left alone, by the column's type.
const (
	placeholder       = "__debezium_unavailable_value"
	placeholderBase64 = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="
	placeholderHex    = "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565"
	placeholderHstore = `{"` + placeholder + `":"` + placeholder + `"}`
	// placeholderUUID is the version 3 UUID of its bytes.
	placeholderUUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
)

func isPlaceholder(v *format.Value) bool {
	if v.Kind < format.Array {
		switch v.S {
		case placeholder, placeholderBase64, placeholderHex, placeholderHstore, placeholderUUID:
			return true
		}
		return false
	}
	inside := v.Inside()
	if len(inside) == 1 {
		return isPlaceholder(&inside[0])
	}
	if len(inside) != len(placeholder) {
		return false
	}
	for i := range inside { // an array of integers has one for each byte
		if inside[i].Kind != format.Int || inside[i].N != int64(placeholder[i]) {
			return false
		}
	}
	return true
}

// isLarge reports whether a value in "before" can be the large value that a placeholder stands for. A null or an
// empty one cannot: that is what Debezium sends for a column which the database did not log.
func isLarge(v *format.Value) bool {
	if v.Kind >= format.Array {
		return v.N > 0
	}
	return v.S != ""
}

package record

import (
	"reflect"
	"testing"
)

func TestCloneSharesNoBytesAndKeepsNulls(t *testing.T) {
	fetched := []byte("ab")
	original := Record{Value: fetched[:1], Headers: []Header{{Key: fetched[1:], Value: []byte{}}}}
	clone := original.Clone()
	clear(fetched)
	want := Record{Value: []byte("a"), Headers: []Header{{Key: []byte("b"), Value: []byte{}}}}
	if !reflect.DeepEqual(clone, want) {
		t.Errorf("got %+v, want %+v", clone, want)
	}
}

package wire

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pierrec/lz4/v4"
)

func TestLZ4FramesAreReadAsTheLibraryWroteThem(t *testing.T) {
	noise := make([]byte, 70_000) // It is stored uncompressed.
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	plain := slices.Concat(noise, bytes.Repeat([]byte("a record "), 20_000))
	for options := range 8 {
		var frame bytes.Buffer
		w := lz4.NewWriter(&frame)
		err := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(options&1 != 0),
			lz4.BlockChecksumOption(options&2 != 0),
			lz4.SizeOption(uint64(options>>2*len(plain))))
		_, writeErr := w.Write(plain)
		if err := errors.Join(err, writeErr, w.Close()); err != nil {
			t.Fatal(err)
		}
		if got, err := lz4Into(make([]byte, 0, len(plain)), frame.Bytes()); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("options %03b: got %d bytes and %v", options, len(got), err)
		}
		for _, room := range []int{0, 1000, len(plain) - 1} {
			if _, err := lz4Into(make([]byte, 0, room), frame.Bytes()); err == nil {
				t.Errorf("options %03b: it fitted into %d bytes", options, room)
			}
		}
		twice := bytes.Repeat(frame.Bytes(), 2)
		for _, length := range []int{0, 6, 9, 100, frame.Len() - 5, frame.Len() - 1, frame.Len() + 1, len(twice)} {
			if _, err := lz4Into(make([]byte, 0, 2*len(plain)), twice[:length]); err == nil {
				t.Errorf("options %03b: %d bytes passed for a frame of %d", options, length, frame.Len())
			}
		}
	}
}

package transport

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/ClickHouse/ch-go/compress"

	"millrace/connectors/column"
)

const (
	// Parts smaller than minChunk are gathered, because each chunk costs a system call or an LZ4 frame.
	minChunk = 32 << 10
	// The server copies each chunk to a buffer of the same size, which should stay in its CPU cache.
	maxChunk = 256 << 10
)

var errUploadClosed = errors.New("the insert has ended")

// upload is the body of an insert. It holds back its last byte until the fence has succeeded.
//
// It is sent with chunked encoding. That way the server always notices a body that was cut short, and net/http
// hands the column buffers to the socket without copying them.
type upload struct {
	// mu is held while parts are read and while the fence runs, so that end can wait for both.
	mu    sync.Mutex
	ctx   context.Context
	fence Fence
	lz4   *compress.Writer

	nextPart  func() ([]byte, bool)
	stopParts func()
	// part is what is left of the current part. left counts its bytes and the bytes of all later parts.
	part []byte
	left int

	// gathered is the buffer in which small parts are joined.
	gathered []byte
	lastByte []byte
	// trailer follows the body. It is held back with the last byte.
	trailer []byte
	// unread is the rest of a chunk that did not fit in the buffer of a Read.
	unread []byte

	err          error
	fenceErr     error
	lastByteSent bool
}

// newUpload returns the upload of a body, sorted by the given columns if there are any. The caller must call end.
func newUpload(ctx context.Context, body column.Body, sortBy []string, lz4 bool, fence Fence) *upload {
	u := &upload{ctx: ctx, fence: fence, left: body.Size()}
	u.nextPart, u.stopParts = iter.Pull(body.Sorted(sortBy))
	if lz4 {
		u.lz4 = compress.NewWriter(compress.LevelZero, compress.LZ4)
	}
	return u
}

// end stops the upload permanently. The caller must cancel the request first, which ends a blocked write and a fence
// that is still running.
func (u *upload) end() (lastByteSent bool, fenceErr error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.stopParts()
	u.err = errUploadClosed
	u.part, u.lastByte, u.unread = nil, nil, nil
	return u.lastByteSent, u.fenceErr
}

// WriteTo is what net/http uses for HTTP/1.1. Unlike Read, it does not copy the chunks.
func (u *upload) WriteTo(w io.Writer) (written int64, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	chunk := u.unread
	for {
		n, err := w.Write(chunk)
		written += int64(n)
		if err != nil {
			return written, err
		}
		chunk, err = u.nextChunk()
		if errors.Is(err, io.EOF) {
			return written, nil
		}
		if err != nil {
			return written, err
		}
	}
}

func (u *upload) Read(p []byte) (n int, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.unread) == 0 {
		u.unread, err = u.nextChunk()
	}
	n = copy(p, u.unread)
	u.unread = u.unread[n:]
	return n, err
}

// nextChunk returns the next bytes to send. They are valid until the next call.
func (u *upload) nextChunk() ([]byte, error) {
	if u.err != nil {
		return nil, u.err
	}
	if u.left == 0 {
		return u.releaseLastByte()
	}
	chunk := u.takeChunk()
	u.left -= len(chunk)
	if len(chunk) == 0 || u.left < 0 {
		u.err = errors.New("the block is not of the size that it claims")
		return nil, u.err
	}
	if u.lz4 != nil {
		u.err = u.lz4.Compress(chunk)
		if u.err != nil {
			return nil, u.err
		}
		chunk = u.lz4.Data
	}
	if u.left == 0 {
		u.lastByte = chunk[len(chunk)-1:]
		chunk = chunk[:len(chunk)-1]
	}
	return chunk, nil
}

func (u *upload) releaseLastByte() ([]byte, error) {
	if u.ctx.Err() == nil {
		if err := u.fence(u.ctx); err != nil {
			// If the request has ended, it cancelled the fence, and the fence is not why the insert failed.
			if u.ctx.Err() == nil {
				u.fenceErr = err
			}
			u.err = errUploadClosed
			return nil, u.err
		}
	}
	u.err = u.ctx.Err()
	if u.err != nil {
		return nil, u.err
	}
	u.lastByteSent = true
	u.err = io.EOF
	return slices.Concat(u.lastByte, u.trailer), nil
}

// takeChunk returns either some small parts joined together, or up to maxChunk bytes of a large one.
func (u *upload) takeChunk() []byte {
	u.gathered = u.gathered[:0]
	for more := true; more && len(u.part) < minChunk && len(u.gathered) < maxChunk-minChunk; {
		u.gathered = append(u.gathered, u.part...)
		u.part, more = u.nextPart()
	}
	if len(u.gathered) > 0 {
		return u.gathered
	}
	chunk := u.part[:min(len(u.part), maxChunk)]
	u.part = u.part[len(chunk):]
	return chunk
}

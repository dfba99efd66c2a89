package clickhouse

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync"

	"github.com/ClickHouse/ch-go/compress"

	"millrace/connectors/column"
)

const (
	// Parts under smallPart are gathered, since each piece costs a system call or an LZ4 frame.
	smallPart = 32 << 10
	// The server copies each piece to a buffer of its size, which should stay in its cache.
	largestPiece = 256 << 10
)

var errUploadClosed = errors.New("the insert has ended")

// upload is the body of an insert. It holds back its last byte until the fence is passed.
//
// It is sent in chunks. That way a server always knows a body that was cut short, and net/http
// hands the column buffers to the socket without copying them.
type upload struct {
	// mu is held while parts are read or the fence is asked, so that end can wait for both.
	mu     sync.Mutex
	ctx    context.Context
	fence  func(context.Context) error
	framer *compress.Writer

	// part is what is left of the latest part. left counts that and all that follows.
	nextPart func() ([]byte, bool)
	stop     func()
	part     []byte
	left     int

	gathered []byte
	last     []byte
	unread   []byte

	err      error
	fenceErr error
	passed   bool
}

// newUpload returns the upload of a body, sorted by some columns or none. It must be ended.
func newUpload(ctx context.Context, body column.Body, order []string, lz4 bool, fence func(context.Context) error) *upload {
	u := &upload{ctx: ctx, fence: fence, left: body.Size()}
	u.nextPart, u.stop = iter.Pull(body.Sorted(order))
	if lz4 {
		u.framer = compress.NewWriter(compress.LevelZero, compress.LZ4)
	}
	return u
}

// end stops the upload for good, and says whether its last byte was let go. The caller cancels
// the request first, which ends a blocked write and a fence under way.
func (u *upload) end() (passed bool, fenceErr error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.stop()
	u.err, u.part, u.last, u.unread = errUploadClosed, nil, nil, nil
	return u.passed, u.fenceErr
}

func (u *upload) WriteTo(w io.Writer) (written int64, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for piece := u.unread; ; {
		n, err := w.Write(piece)
		if written += int64(n); err != nil {
			return written, err
		}
		if piece, err = u.next(); errors.Is(err, io.EOF) {
			return written, nil
		} else if err != nil {
			return written, err
		}
	}
}

func (u *upload) Read(p []byte) (n int, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.unread) == 0 {
		u.unread, err = u.next()
	}
	n = copy(p, u.unread)
	u.unread = u.unread[n:]
	return n, err
}

// next returns the next piece, which is valid until the next call.
func (u *upload) next() ([]byte, error) {
	if u.err != nil {
		return nil, u.err
	}
	if u.left == 0 {
		return u.passFence()
	}
	piece := u.cut()
	if u.left -= len(piece); len(piece) == 0 || u.left < 0 {
		u.err = errors.New("the block is not of the size that it claims")
		return nil, u.err
	}
	if u.framer != nil {
		if u.err = u.framer.Compress(piece); u.err != nil {
			return nil, u.err
		}
		piece = u.framer.Data
	}
	if u.left == 0 {
		piece, u.last = piece[:len(piece)-1], piece[len(piece)-1:]
	}
	return piece, nil
}

func (u *upload) passFence() ([]byte, error) {
	if u.ctx.Err() == nil {
		if err := u.fence(u.ctx); err != nil {
			// A fence that was cancelled is not why the insert failed.
			if u.err = errUploadClosed; u.ctx.Err() == nil {
				u.fenceErr = err
			}
			return nil, u.err
		}
	}
	if u.err = u.ctx.Err(); u.err != nil {
		return nil, u.err
	}
	u.passed, u.err = true, io.EOF
	return u.last, nil
}

func (u *upload) cut() []byte {
	u.gathered = u.gathered[:0]
	for more := true; more && len(u.part) < smallPart && len(u.gathered) < largestPiece-smallPart; {
		u.gathered = append(u.gathered, u.part...)
		u.part, more = u.nextPart()
	}
	if len(u.gathered) > 0 {
		return u.gathered
	}
	piece := u.part[:min(len(u.part), largestPiece)]
	u.part = u.part[len(piece):]
	return piece
}

package testbed

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// These ports lie below the ephemeral ones, so no outgoing connection takes one while its server restarts.
const firstPort, portCount = 21000, 10000

var (
	portsTried atomic.Int64

	// A process claims a port by locking the byte at that offset in this file. The lock lasts until the process ends.
	portClaims = sync.OnceValues(func() (*os.File, error) {
		name := filepath.Join(os.TempDir(), fmt.Sprintf("millrace-ports-%d.lock", os.Getuid()))
		return os.OpenFile(name, os.O_CREATE|os.O_RDWR|syscall.O_NOFOLLOW, 0o600)
	})
)

// FreePorts returns n loopback ports that nothing listens on and no other user of the test bed will get.
func FreePorts(n int) ([]int, error) {
	claims, err := portClaims()
	if err != nil {
		return nil, err
	}
	var ports []int
	for len(ports) < n {
		tried := int(portsTried.Add(1))
		if tried > portCount {
			return nil, errors.New("the test bed has run out of free ports")
		}
		// Each run starts its search at another port, so that a client left over from an earlier run does not reach a
		// server of this one.
		port := firstPort + (os.Getpid()*97+tried)%portCount
		claim := syscall.Flock_t{Type: syscall.F_WRLCK, Start: int64(port), Len: 1}
		if syscall.FcntlFlock(claims.Fd(), syscall.F_SETLK, &claim) != nil {
			continue
		}
		if canBind(port) {
			ports = append(ports, port)
		}
	}
	return ports, nil
}

// canBind checks a port without listening on it. A child that is being started shares this process's sockets for a
// moment, and a listening socket would then keep the port from the server that is meant to get it.
func canBind(port int) bool {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(socket)
	return syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) == nil &&
		syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// FreeAddr returns the address of one of FreePorts.
func FreeAddr() (string, error) {
	ports, err := FreePorts(1)
	if err != nil {
		return "", err
	}
	return Addr(ports[0]), nil
}

// Addr returns the loopback address with the port.
func Addr(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Unique returns a new name that suits a database, a topic, a connector or a cluster.
func Unique(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:10]) }

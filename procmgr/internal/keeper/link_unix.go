//go:build linux || darwin

package keeper

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// A link carries values and descriptors over a Unix socket.
type link struct {
	socket  *net.UnixConn
	decoder *gob.Decoder
	control []byte
	arrived []int // descriptors, oldest first

	sending sync.Mutex
	encoder *gob.Encoder
	encoded bytes.Buffer
}

// newLink takes over file.
func newLink(file *os.File) (*link, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, errors.New("not a Unix socket")
	}
	l := &link{socket: socket, control: make([]byte, syscall.CmsgSpace(256*4))}
	l.decoder, l.encoder = gob.NewDecoder(l), gob.NewEncoder(&l.encoded)
	return l, nil
}

func (l *link) send(value any, descriptors ...int) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	defer l.encoded.Reset()
	if err := l.encoder.Encode(value); err != nil {
		return err
	}
	if len(descriptors) > 0 {
		n, _, err := l.socket.WriteMsgUnix(l.encoded.Bytes(), syscall.UnixRights(descriptors...), nil)
		if err != nil {
			return err
		}
		l.encoded.Next(n)
	}
	_, err := l.encoded.WriteTo(l.socket)
	return err
}

// Read feeds the decoder, and sets aside the descriptors that come with the bytes.
func (l *link) Read(p []byte) (int, error) {
	n, controlBytes, _, _, err := l.socket.ReadMsgUnix(p, l.control)
	if err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, io.EOF
	}
	messages, err := syscall.ParseSocketControlMessage(l.control[:controlBytes])
	for _, message := range messages {
		descriptors, _ := syscall.ParseUnixRights(&message) // Nothing else is ever sent.
		l.arrived = append(l.arrived, descriptors...)
	}
	return n, err
}

// take returns up to n descriptors of the value that was just decoded.
func (l *link) take(n int) []int {
	n = min(n, len(l.arrived))
	taken := l.arrived[:n:n]
	l.arrived = l.arrived[n:]
	return taken
}

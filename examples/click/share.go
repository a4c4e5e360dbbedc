package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// A client starts a process for each of its windows, and a browser connects to
// only one. So the first process serves the folder, and later ones pass their
// stdio to it through a socket. Whoever can reach that can open the store too.
const (
	socketFile   = "run/click.sock"
	maxGuests    = 64
	maxGreeting  = 16 << 10
	startWait    = time.Second
	greetingWait = 10 * time.Second
	// farewell begins the host's last line, which says why it hung up. No JSON begins so.
	farewell = "!"
)

var errHostEnded = errors.New("the click process that served this folder has ended: connect again")

// A greeting is a guest's first line.
type greeting struct {
	Key    string `json:"key"`
	Policy string `json:"policy"` // the file's absolute path, if it was given one
}

// listenOrDial connects to the process that serves dir, or if there is none listens on address.
func listenOrDial(address, dir string) (listener net.Listener, host *net.UnixConn, err error) {
	// Of two that start together, one has the address a moment before it has the socket.
	for deadline := time.Now().Add(startWait); ; time.Sleep(startWait / 20) {
		if host, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(dir, socketFile)}); err == nil {
			return nil, host, nil
		}
		if listener, err = net.Listen("tcp", address); err == nil || time.Now().After(deadline) {
			return listener, nil, err
		}
	}
}

// join passes a client's messages to the host and back, until either ends.
func join(ctx context.Context, host *net.UnixConn, hello greeting, in io.Reader, out io.Writer) error {
	defer context.AfterFunc(ctx, func() { host.Close() })()
	_ = json.NewEncoder(host).Encode(hello) // Reading tells why, if it has hung up.
	clientEnded := make(chan struct{})
	go func() {
		if _, err := io.Copy(host, in); err == nil {
			close(clientEnded)
		}
		_ = host.CloseWrite()
	}()
	for lines := bufio.NewReader(host); ; {
		line, err := lines.ReadBytes('\n')
		if reason, last := bytes.CutPrefix(line, []byte(farewell)); last {
			return errors.New(string(bytes.TrimSpace(reason)))
		}
		if err != nil {
			break
		}
		if _, err := out.Write(line); err != nil {
			return err
		}
	}
	select {
	case <-clientEnded:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	default:
		return errHostEnded
	}
}

// listenForGuests replaces the socket that a crash may have left.
func listenForGuests(dir string) (net.Listener, error) {
	path := filepath.Join(dir, socketFile)
	// Not every system heeds a socket's own permissions.
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.Chmod(filepath.Dir(path), 0o700), os.RemoveAll(path)); err != nil { //nolint:gosec // It is a folder.
		return nil, err
	}
	return net.Listen("unix", path)
}

// host serves later processes' clients until stop is called.
func (a *app) host(ctx context.Context, listener net.Listener) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // The guard's shutdown drains their calls first.
	var running sync.WaitGroup
	places := make(chan struct{}, maxGuests)
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				err := fmt.Errorf("%d clients share this folder already: close one", maxGuests)
				select {
				case places <- struct{}{}:
					err = a.serveGuest(ctx, conn)
					<-places
				default:
				}
				if err != nil && ctx.Err() == nil {
					_ = conn.SetWriteDeadline(time.Now().Add(greetingWait))
					fmt.Fprintln(conn, farewell+err.Error())
				}
			})
		}
	})
	return func() {
		listener.Close()
		cancel()
		running.Wait()
	}
}

func (a *app) serveGuest(ctx context.Context, conn net.Conn) error {
	in := bufio.NewReaderSize(conn, maxGreeting)
	_ = conn.SetReadDeadline(time.Now().Add(greetingWait)) // A closed connection fails the read.
	line, err := in.ReadSlice('\n')
	_ = conn.SetReadDeadline(time.Time{})
	var hello greeting
	switch {
	case err != nil || json.Unmarshal(line, &hello) != nil:
		return errors.New("the click process that serves this folder did not understand this one: restart it")
	case hello.Policy != "" && hello.Policy != a.policyFile:
		return errors.New("another click process serves this folder under another policy: end it, or give another --dir and --web")
	}
	return a.guard.ServeStream(ctx, hello.Key, in, conn)
}

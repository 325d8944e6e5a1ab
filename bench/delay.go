package main

import (
	"bytes"
	"io"
	"net"
	"time"
)

// startDelay listens as a proxy for target that adds delay to each round trip.
// All of it is added to replies, since Go's timers cannot keep half a millisecond.
func startDelay(target string, delay time.Duration) (net.Listener, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, target, delay)
		}
	}()
	return listener, nil
}

func relay(client net.Conn, target string, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()

	type chunk struct {
		data []byte
		due  time.Time
	}
	// Chunks travel side by side, as on a long wire.
	wire := make(chan chunk, 256)
	go func() {
		defer close(wire)
		buffer := make([]byte, 32<<10)
		for {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			wire <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for c := range wire {
		time.Sleep(time.Until(c.due))
		_, _ = client.Write(c.data) // a client that has gone ends the copy above
	}
}

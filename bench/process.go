package main

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// process is the harness's end of a contender's process.
type process struct {
	stdin  io.Closer
	orders *gob.Encoder
	ready  chan struct{}
	exited chan struct{}

	// These may be read once it has exited.
	runs  []run
	usage *usage
	err   error
}

// startProcess returns a process that waits for begin. If it dies, fail is told why.
func startProcess(ctx context.Context, s spec, fail func(error)) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), childVariable+"=1", "AWS_EC2_METADATA_DISABLED=true")
	cmd.Stderr = &stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	p := &process{stdin: stdin, orders: gob.NewEncoder(stdin), ready: make(chan struct{}), exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		if err := errors.Join(p.collect(gob.NewDecoder(stdout)), cmd.Wait()); err != nil {
			p.err = fmt.Errorf("its process failed: %w\n%s", err, stderr.Bytes()[max(0, stderr.Len()-4096):])
			fail(p.err)
		}
	}()
	_ = p.orders.Encode(s) // a process that cannot be told has died, which fail reports
	return p, nil
}

func (p *process) collect(reports *gob.Decoder) error {
	for first := true; p.usage == nil; first = false {
		var r report
		if err := reports.Decode(&r); err != nil {
			return fmt.Errorf("reading its report: %w", err)
		}
		if first {
			close(p.ready)
		}
		p.runs, p.usage = append(p.runs, r.Runs...), r.Usage
	}
	return nil
}

func (p *process) begin(start time.Time) error { return p.orders.Encode(start) }

// stop may be called again.
func (p *process) stop() error {
	_ = p.stdin.Close()
	<-p.exited
	return p.err
}

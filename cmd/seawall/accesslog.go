package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"seawall/counters/statedir"
)

// openAccessLog returns nil if there is none. The log lasts as long as the process.
func openAccessLog(path string, log *slog.Logger) (io.Writer, error) {
	if path == "" {
		return nil, nil
	}
	f := &logFile{path: path, log: log}
	if path == "-" {
		f.file.Store(os.Stdout)
		return f, nil
	}
	err := f.open()
	if statedir.IsDiskFault(err) {
		f.note(err)
	} else if err != nil && !f.awaitsReader(err) {
		return nil, fmt.Errorf("--access-log: %w", err)
	}
	rotated := make(chan os.Signal, 1)
	signal.Notify(rotated, syscall.SIGUSR1)
	go func() {
		for range rotated {
			if err := f.open(); err != nil {
				log.Warn("the access log cannot be opened again; the old file stays in use", "error", err)
			} else {
				log.Info("access log opened again", "file", path)
			}
		}
	}()
	return f, nil
}

// logFile is written by one goroutine, while another may replace its file.
type logFile struct {
	path string
	log  *slog.Logger
	// file is nil until it could be opened.
	file    atomic.Pointer[os.File]
	failing bool
}

// open does not wait for a named pipe's reader.
func (f *logFile) open() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o640)
	if err != nil {
		return err
	}
	if old := f.file.Swap(file); old != nil {
		old.Close()
	}
	return nil
}

func (f *logFile) awaitsReader(openErr error) bool {
	info, err := os.Stat(f.path)
	return errors.Is(openErr, syscall.ENXIO) && err == nil && info.Mode()&os.ModeNamedPipe != 0
}

// Stat lets the writer tell a pipe from a file.
func (f *logFile) Stat() (os.FileInfo, error) { return f.file.Load().Stat() }

func (f *logFile) Write(lines []byte) (int, error) {
	n, err := f.write(lines)
	f.note(err)
	return n, err
}

// note logs an event when writing begins to fail, and one when it works again.
func (f *logFile) note(err error) {
	if err != nil && !f.failing {
		f.log.Warn("the access log cannot be written; lines are dropped and counted", "error", err)
	} else if err == nil && f.failing {
		f.log.Info("the access log is written again")
	}
	f.failing = err != nil
}

func (f *logFile) write(lines []byte) (int, error) {
	if f.file.Load() == nil {
		err := f.open()
		if f.awaitsReader(err) {
			return 0, fmt.Errorf("%s has no reader", f.path)
		}
		if err != nil {
			return 0, err
		}
	}
	for written := 0; ; {
		file := f.file.Load()
		n, err := file.Write(lines[written:])
		// If the file was replaced meanwhile, the rest goes to the new one.
		written += n
		if !errors.Is(err, os.ErrClosed) || file == f.file.Load() {
			return written, err
		}
	}
}

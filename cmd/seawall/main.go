package main

import (
	"errors"
	"fmt"
	"os"
)

func main() {
	if err := newCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "seawall:", err)
		if errors.As(err, new(failure)) {
			os.Exit(1)
		}
		os.Exit(2)
	}
}

// failure is an error that is not the fault of the flags or the file.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

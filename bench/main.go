package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// section prints one table.
type section struct {
	name string
	run  func(*lab, context.Context) error
}

func sections() []section {
	return []section{
		{"speed", (*lab).speed},
		{"costs", (*lab).costs},
		{"memory", (*lab).memory},
		{"keys", (*lab).keys},
		{"stream", (*lab).stream},
		{"drills", (*lab).drills},
		{"fleets", (*lab).fleets},
		{"calm", (*lab).calm},
		{"crowd", (*lab).crowd},
		{"shield-memory", (*lab).shieldMemory},
		{"gitea", (*lab).gitea},
		{"cluster", (*lab).cluster},
		{"kernel", (*lab).kernel},
		{"soak", (*lab).soak}, // only when it is asked for
	}
}

func main() {
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := run(opts); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(opts options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := newLab(opts, os.Stdout, os.Stderr)
	if err != nil {
		return err
	}
	defer os.RemoveAll(l.dir)
	if err := l.claimMachine(); err != nil {
		return err
	}
	// One failed section does not cost the others their figures.
	var failures []error
	for _, s := range opts.sections {
		if err := s.run(l, ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return errors.Join(failures...)
}

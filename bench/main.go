package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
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
		{"costs", withOrigin((*lab).costs)},
		{"bystanders", (*lab).bystanders},
		{"scaling", withOrigin((*lab).scaling)},
		{"compression", withOrigin((*lab).compression)},
		{"memory", withOrigin((*lab).memory)},
		{"keys", (*lab).keys},
		{"stream", (*lab).stream},
		{"drills", (*lab).drills},
		{"fleets", (*lab).fleets},
		{"suggestions", (*lab).suggestions},
		{"honest", (*lab).honest},
		{"calm", (*lab).calm},
		{"crowd", (*lab).crowd},
		{"shield-memory", withOrigin((*lab).shieldMemory)},
		{"gitea", (*lab).gitea},
		{"cluster", withOrigin((*lab).cluster)},
		{"kernel", (*lab).kernel},
		{"soak", soak((*soakRun).underDrills)},
		{"shield-soak", soak((*soakRun).underFleet)},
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
	if opts.from != "" {
		saved, err := os.ReadFile(opts.from)
		if err != nil {
			return err
		}
		return publish(string(saved), opts.write, os.Stderr)
	}
	var output strings.Builder
	err := measure(opts, io.MultiWriter(os.Stdout, &output))
	if opts.write == "" {
		return err
	}
	return errors.Join(err, publish(output.String(), opts.write, os.Stderr))
}

func measure(opts options, out io.Writer) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := newLab(opts, out, os.Stderr)
	if err != nil {
		return err
	}
	defer os.RemoveAll(l.dir)
	if err := l.claimMachine(); err != nil {
		return err
	}
	// One failed section does not cost the others their figures.
	for _, s := range opts.sections {
		err = errors.Join(err, named(s.name, s.run(l, ctx)))
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return err
}

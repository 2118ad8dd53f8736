package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"seawall/cmd/internal/accesslog"
)

const logFlagsHelp = `
  # --length-field N says that the Nth field after the user agent is the request's length, if nothing labels it.
  # --forwarded-for takes the client from a logged X-Forwarded-For, for a log written behind a proxy.`

// logFlags are those of the commands that read access logs.
type logFlags struct {
	lengthField  string
	forwardedFor bool
}

func addLogFlags(c *cobra.Command) *logFlags {
	f := new(logFlags)
	c.Flags().StringVar(&f.lengthField, "length-field", "auto", "the place of the request's length among the fields after the user agent")
	c.Flags().BoolVar(&f.forwardedFor, "forwarded-for", false, "take the client from a logged X-Forwarded-For")
	return f
}

func (f *logFlags) options() (o accesslog.Options, err error) {
	o.ForwardedFor = f.forwardedFor
	switch strings.ToLower(f.lengthField) {
	case "auto":
	case "off":
		o.LengthField = -1
	default:
		o.LengthField, err = strconv.Atoi(f.lengthField)
		if err != nil || o.LengthField < 1 {
			return o, fmt.Errorf("--length-field: %q: want auto, off, or a place such as 1 for the first field after the user agent", f.lengthField)
		}
	}
	return o, nil
}

// read shows the requests of the named logs to visit. A dash, or no name at all, is standard input.
func (f *logFlags) read(names []string, visit func(*accesslog.Entry)) (*accesslog.Tally, error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	if len(names) == 0 && term.IsTerminal(int(os.Stdin.Fd())) {
		return nil, errors.New("want an access log, such as /var/log/nginx/access.log, or one piped in")
	} else if len(names) == 0 {
		names = []string{"-"}
	}
	var sources []accesslog.Source
	var opened []fs.FileInfo
	bar := progressBar{out: os.Stderr, shownAt: time.Now()}
	for _, name := range names {
		file := os.Stdin
		if name == "-" {
			name = "standard input"
		} else if file, err = os.Open(name); err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", name, errors.Unwrap(err))
		} else {
			defer file.Close()
		}
		info, err := file.Stat()
		if err != nil {
			return nil, err
		} else if info.IsDir() {
			return nil, fmt.Errorf("%s is a folder; name the logs in it, as in %s/access.log*", name, strings.TrimSuffix(name, "/"))
		}
		// Overlapping wildcards name a file twice, which would double every rate.
		if !slices.ContainsFunc(opened, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			sources, opened = append(sources, accesslog.Source{Name: name, Reader: file}), append(opened, info)
			bar.total, bar.endless = bar.total+info.Size(), bar.endless || !info.Mode().IsRegular()
		}
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		options.Progress = func(tally *accesslog.Tally) { bar.show(tally, time.Now()) }
		defer bar.erase()
	}
	return accesslog.Read(sources, options, visit)
}

// progressBar redraws one line of a terminal.
type progressBar struct {
	out   io.Writer
	total int64
	// endless is set for a pipe, whose size is not known.
	endless, shown bool
	shownAt        time.Time
}

func (b *progressBar) show(tally *accesslog.Tally, now time.Time) {
	const interval, width = 100 * time.Millisecond, 30
	if now.Sub(b.shownAt) < interval {
		return
	}
	b.shown, b.shownAt = true, now
	if b.endless || b.total == 0 {
		fmt.Fprintf(b.out, "\r%d lines", tally.Lines)
		return
	}
	percent := int(min(tally.Bytes, b.total) * 100 / b.total)
	fmt.Fprintf(b.out, "\r[%-*s] %3d%%  %d lines", width, strings.Repeat("=", percent*width/100), percent, tally.Lines)
}

func (b *progressBar) erase() {
	if b.shown {
		fmt.Fprint(b.out, "\r\x1b[K")
	}
}

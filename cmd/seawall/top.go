package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"seawall/cmd/internal/remote"
	"seawall/configs"
	"seawall/l7/admin"
)

func topCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "top [flags]", Short: "Show the clients that a running proxy refuses most, or that cost the most, live", Args: noArguments,
		Example: "  seawall top --by upstream_time\n  seawall top --state watched,tightened", Annotations: map[string]string{listsFlags: "yes"},
	}
	by := c.Flags().String("by", "", "Order by `WHAT`: refused (the default), requests, upstream_time or score.")
	state := c.Flags().String("state", "", "Show only clients in `STATE`, such as watched, tightened or banned. Commas join several.")
	limit := c.Flags().String("limit", "", "Show up to `N` clients: 20 unless given, and at most 500.")
	once := c.Flags().Bool("once", false, "Print one list and end, as when the output is no terminal.")
	asJSON := c.Flags().Bool("json", false, "Print the admin port's answer as it is, once.")
	settings := configs.AddFlags(c.Flags(), "config", "admin", "admin-token-file", "state-dir")
	c.RunE = func(c *cobra.Command, _ []string) error {
		if _, err := admin.ParseTopQuery(*by, *state, *limit); err != nil {
			return fmt.Errorf("--%w", err)
		}
		loader, err := newLoader(settings)
		if err != nil {
			return err
		}
		call := read("/api/top?"+url.Values{"by": {*by}, "state": {*state}, "limit": {*limit}}.Encode(), remote.PrintTop)
		show := func(out io.Writer) error {
			if *state == "" && *by == "" && !*asJSON {
				// Suspects come first, since a slow attack finishes no request and so never enters the usual list.
				suspects := read("/api/top?by=score&state=watched,tightened&limit=3", remote.PrintSuspects)
				if err := suspects.print(c, loader, out, false); err != nil {
					return err
				}
			}
			return call.print(c, loader, out, *asJSON)
		}
		if *once || *asJSON || !term.IsTerminal(int(os.Stdout.Fd())) || os.Getenv("TERM") == "dumb" {
			return show(c.OutOrStdout())
		}
		ctx, stop := signal.NotifyContext(c.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		c.SetContext(ctx)
		return redraw(ctx, os.Stdout, show)
	}
	return c
}

// redraw shows a frame each second until ctx ends, and leaves the last one on the screen, to copy an address from.
// Only a first frame that fails is an error: later the proxy may just be restarting.
func redraw(ctx context.Context, terminal *os.File, show func(io.Writer) error) error {
	const clearScreen, home, clearLine, clearBelow = "\x1b[2J", "\x1b[H", "\x1b[K", "\x1b[J"
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for prefix := clearScreen; ; prefix = "" {
		frame := bytes.NewBufferString(time.Now().Format(time.TimeOnly) + "  Ctrl-C ends this; seawall ban IP --for 1h stops a client.\n")
		err := show(frame)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && prefix == clearScreen:
			return err
		case err != nil:
			fmt.Fprintln(frame, err)
		}
		lines := strings.Split(strings.TrimSuffix(frame.String(), "\n"), "\n")
		if width, height, err := term.GetSize(int(terminal.Fd())); err == nil && width > 1 && height > 1 {
			lines = lines[:min(len(lines), height-1)]
			for i, line := range lines {
				lines[i] = line[:min(len(line), width-1)]
			}
		}
		fmt.Fprint(terminal, prefix, home, strings.Join(lines, clearLine+"\n"), clearLine, "\n", clearBelow)
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

package main

import (
	"bytes"
	"context"
	"errors"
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

// topFlags say which list to show.
type topFlags struct {
	group, by, state, last, limit string
	once, asJSON                  bool
}

func topCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "top [flags]", Short: "Show the clients or groups that a running proxy refuses most, or that cost the most, live", Args: noArguments,
		Example:     "  seawall top --by upstream_time\n  seawall top --group cohort\n  seawall top --state watched,tightened",
		Annotations: map[string]string{listsFlags: "yes"},
	}
	var f topFlags
	c.Flags().StringVar(&f.group, "group", "", "Show requests by `WHAT` in place of clients: cohort, agent, path, network, asn, country or rank.")
	c.Flags().StringVar(&f.last, "last", "", "Count a group's requests of the last `D`: 5m unless given, which is the most.")
	c.Flags().StringVar(&f.by, "by", "", "Order by `WHAT`: refused (the default for clients), requests (for groups), upstream_time or score.")
	c.Flags().StringVar(&f.state, "state", "", "Show only clients in `STATE`, such as watched, tightened or banned. Commas join several.")
	c.Flags().StringVar(&f.limit, "limit", "", "Show up to `N` rows: 20 unless given, and at most 500.")
	c.Flags().BoolVar(&f.once, "once", false, "Print one list and end, as when the output is no terminal.")
	c.Flags().BoolVar(&f.asJSON, "json", false, "Print the admin port's answer as it is, once.")
	settings := configs.AddFlags(c.Flags(), adminFlags...)
	c.RunE = func(c *cobra.Command, _ []string) error {
		calls, err := f.calls(givenAdminFlags(settings))
		if err != nil {
			return fmt.Errorf("--%w", err)
		}
		loader, err := newLoader(settings)
		if err != nil {
			return err
		}
		show := func(out io.Writer) (err error) {
			for i := 0; err == nil && i < len(calls); i++ {
				err = calls[i].print(c, loader, out, f.asJSON)
			}
			return err
		}
		if f.once || f.asJSON || !term.IsTerminal(int(os.Stdout.Fd())) || os.Getenv("TERM") == "dumb" {
			return show(c.OutOrStdout())
		}
		ctx, stop := signal.NotifyContext(c.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		c.SetContext(ctx)
		return redraw(ctx, os.Stdout, show)
	}
	return c
}

// calls returns those that make a frame. A suggested command ends with flags.
func (f *topFlags) calls(flags string) (calls []adminCall, err error) {
	path := "/api/top?" + url.Values{"group": {f.group}, "last": {f.last}, "by": {f.by}, "state": {f.state}, "limit": {f.limit}}.Encode()
	switch {
	case f.group != "" && f.state != "":
		return nil, errors.New("state belongs to clients, and does not go with --group")
	case f.group != "":
		_, err = admin.ParseGroupQuery(f.group, f.by, f.last, f.limit)
		return []adminCall{read(path, func(out io.Writer, top admin.Groups) error {
			return errors.Join(remote.PrintGroups(out, top), remote.PrintSuggestion(out, top.Suggestion, flags))
		})}, err
	case f.last != "":
		return nil, errors.New("last needs --group")
	case f.state == "" && f.by == "" && !f.asJSON:
		// Suspects come first, since a slow attack finishes no request and so never enters the usual list.
		calls = append(calls, read("/api/top?by=score&state=watched,tightened&limit=3", remote.PrintSuspects))
	}
	_, err = admin.ParseTopQuery(f.by, f.state, f.limit)
	return append(calls, read(path, func(out io.Writer, top admin.Top) error {
		return errors.Join(remote.PrintTop(out, top), remote.PrintSuggestion(out, top.Suggestion, flags))
	})), err
}

// givenAdminFlags repeats how this command found the proxy, so that the one it suggests finds it too.
func givenAdminFlags(settings *configs.Flags) (flags string) {
	for _, name := range adminFlags {
		if value, found := settings.Given(name); found {
			flags += " --" + name + " " + admin.QuoteForShell(value)
		}
	}
	return flags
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
				if !strings.HasPrefix(line, "  seawall ") { // half a command would do something else
					lines[i] = line[:min(len(line), width-1)]
				}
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

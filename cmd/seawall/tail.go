package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"seawall/cmd/internal/remote"
	"seawall/configs"
)

func tailCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "tail [flags]", Short: "Follow a running proxy's requests, with rank, cohort, verdict and cause", Args: noArguments,
		Example: "  seawall tail --rank member,returning\n  seawall tail --path '*/blame/*' --not rank=member", Annotations: map[string]string{listsFlags: "yes"},
	}
	matchers := addMatchers(c)
	asJSON := c.Flags().Bool("json", false, "Print the admin port's lines as they are.")
	settings := configs.AddFlags(c.Flags(), adminFlags...)
	c.RunE = func(c *cobra.Command, _ []string) error {
		if _, err := readMatchers(matchers()); err != nil {
			return err
		}
		loader, err := newLoader(settings)
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(c.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		var lines io.ReadCloser
		err = callWithToken(loader, func(port remote.Port) (err error) {
			lines, err = port.Open(ctx, http.MethodGet, "/api/tail?"+matchers().Encode(), nil)
			return err
		})
		if err != nil {
			return err
		}
		defer lines.Close()
		if err = printLines(c.OutOrStdout(), lines, *asJSON); ctx.Err() != nil {
			return nil
		}
		return failed(err)
	}
	return c
}

func printLines(out io.Writer, from io.Reader, asJSON bool) error {
	show := shownBy(remote.PrintRequest)
	if asJSON {
		show = func(out io.Writer, line []byte) error {
			_, err := fmt.Fprintf(out, "%s\n", line)
			return err
		}
	}
	for lines := bufio.NewScanner(from); lines.Scan(); {
		if len(lines.Bytes()) == 0 {
			continue
		}
		if err := show(out, lines.Bytes()); err != nil {
			return err
		}
	}
	return errors.New("the proxy has stopped, or been upgraded")
}

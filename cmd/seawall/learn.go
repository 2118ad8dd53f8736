package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"seawall/cmd/internal/learn"
	"seawall/configs"
)

func learnCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "learn [flags] LOG...", Short: "Propose limits from access logs: Seawall's, nginx's, Apache's and other proxies'",
		Example: `  # Logs may be plain or gzip, in any order; - is standard input. --upstream goes into the policy.
  seawall learn --upstream 127.0.0.1:3000 /var/log/nginx/access.log* > policy.yaml

  # Refuse at three times what 99% of clients stay under, rather than twice.
  seawall learn --headroom 3 access.log

  # --ipv6-prefix N is how many bits of an IPv6 address make one client (default: 64).` + logFlagsHelp,
	}
	logs := addLogFlags(c)
	headroom := c.Flags().String("headroom", "2", "how many times P99 a client may reach before it is refused")
	upstream := c.Flags().String("upstream", "127.0.0.1:3000", "the server to name in the policy")
	prefix := c.Flags().Int("ipv6-prefix", 64, "how many bits of an IPv6 address make one client")
	c.RunE = func(c *cobra.Command, names []string) error {
		factor, err := strconv.ParseFloat(strings.TrimSuffix(*headroom, "x"), 64)
		if inRange := factor >= 1 && factor <= 1000; err != nil || !inRange {
			return fmt.Errorf("--headroom: %q: want how many times P99 a client may reach, from 1 to 1000, such as 2 or 1.5", *headroom)
		}
		if err := checkAsSettings("--upstream", *upstream, "--ipv6-prefix", strconv.Itoa(*prefix)); err != nil {
			return err
		}
		learner := learn.New(learn.Options{Headroom: factor, Upstream: *upstream, IPv6Prefix: *prefix})
		tally, err := logs.read(names, learner.Add)
		if err != nil {
			return err
		}
		policy, err := learner.Policy(tally.Notes())
		if err != nil {
			return err
		}
		for _, note := range slices.Concat(tally.Notes(), learner.Notes()) {
			fmt.Fprintln(c.ErrOrStderr(), "seawall:", note)
		}
		_, err = fmt.Fprint(c.OutOrStdout(), policy)
		return failed(err)
	}
	return c
}

// checkAsSettings refuses, before any log is read, flags that would make the policy invalid.
func checkAsSettings(args ...string) error {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags := configs.AddFlags(set)
	if err := set.Parse(append(args, "--listen", ":0")); err != nil {
		return err
	}
	return configs.NewLoader(flags, configs.Host{}).Load(func(*configs.Config) error { return nil })
}

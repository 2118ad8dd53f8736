package main

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"seawall/bench/drill"
	"seawall/configs"
)

const examples = `  # Protect a site, and visit it on port 8080.
  seawall --upstream 127.0.0.1:3000

  # A whole site, with HTTPS and the shield.
  seawall --domain git.example.com --upstream 127.0.0.1:3000 --preset gitea

  # See whom tighter limits would refuse, and refuse nobody.
  seawall --upstream 127.0.0.1:3000 --rate 20/s --max-body 1MiB --dry-run

  # Behind a load balancer, with one limit for all nodes.
  seawall --upstream 127.0.0.1:3000 --trusted-proxy 10.0.0.0/8 --redis redis://10.0.0.5:6379

  # Limits by route and by user.
  seawall --config policy.yaml

  # Any other protocol.
  seawall --mode tcp --listen :2222 --upstream 127.0.0.1:22 --conns-per-ip 20`

const valueForms = `
Sizes are like 512, 2KiB or 10MB; rates like 100/s, 5/10m or 20/day; times (D) like 500ms or 2h. off turns
a limit off. Each flag is also a variable and a key of the policy file: --max-body is SEAWALL_MAX_BODY and
max_body. A flag beats a variable, which beats the file.
`

// These mark the commands whose help lists all the settings, and those whose help lists their few flags.
const (
	takesSettings = "settings"
	listsFlags    = "flags"
)

func newCommand() *cobra.Command {
	root := runCommand("seawall", "Seawall stands in front of a site and keeps it answering under slow clients and floods")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.CompletionOptions.DisableDefaultCmd = true
	root.SuggestionsMinimumDistance = 2
	root.Version = version()
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetHelpFunc(writeHelp)
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error { return configs.FlagError(c.Flags(), err) })
	root.AddCommand(runCommand("run", "Run the proxy, as seawall does without a command"),
		checkCommand(), explainCommand(), presetCommand(), learnCommand(), replayCommand(), demoCommand(), versionCommand())
	root.AddCommand(append(operatorCommands(), topCommand(), ruleCommand(), tailCommand())...)
	return root
}

// withSettings gives a command every setting as a flag.
func withSettings(c *cobra.Command, run func(*configs.Loader, []string) error) *cobra.Command {
	flags := configs.AddFlags(c.Flags())
	c.Annotations = map[string]string{takesSettings: "yes"}
	c.RunE = func(_ *cobra.Command, args []string) error {
		loader, err := newLoader(flags)
		if err != nil {
			return err
		}
		return run(loader, args)
	}
	return c
}

func newLoader(flags *configs.Flags) (*configs.Loader, error) {
	// Go has already raised the soft limit as far as it goes.
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return nil, failed(fmt.Errorf("reading the open-file limit: %w", err))
	}
	return configs.NewLoader(flags, configs.Host{Environ: os.Environ(), UserID: os.Geteuid(), OpenFiles: files.Cur}), nil
}

func runCommand(name, short string) *cobra.Command {
	c := &cobra.Command{Use: name + " [flags]", Short: short, Example: examples, Args: noArguments}
	return withSettings(c, func(loader *configs.Loader, _ []string) error { return run(loader) })
}

func demoCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "demo [flags]", Short: "Attack a sample site on loopback, with and without Seawall, and show what visitors got", Args: noArguments,
		Annotations: map[string]string{listsFlags: "yes"},
	}
	stay := c.Flags().Bool("stay", false, "Afterwards keep the site open under a mild attack and a fleet, with the dashboard, until Ctrl-C.")
	c.RunE = func(c *cobra.Command, _ []string) error {
		executable, err := os.Executable()
		if err != nil {
			return failed(err)
		}
		ctx, stop := signal.NotifyContext(c.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		if err := drill.Demo(ctx, c.OutOrStdout(), executable); err != nil || !*stay {
			return failed(err)
		}
		return failed(drill.Stay(ctx, c.OutOrStdout(), executable))
	}
	return c
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: noArguments,
		Run: func(c *cobra.Command, _ []string) { fmt.Fprintln(c.OutOrStdout(), version()) },
	}
}

func version() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return fmt.Sprintf("seawall %s %s %s/%s", cmp.Or(module, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func noArguments(c *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	word := configs.Redact(args[0])
	if meant := c.SuggestionsFor(word); len(meant) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?", word, meant[0])
	}
	if c.HasSubCommands() && c.Flags().NFlag() == 0 && strings.Trim(word, "abcdefghijklmnopqrstuvwxyz-") == "" {
		return fmt.Errorf("unknown command %q; seawall --help lists them", word)
	}
	return fmt.Errorf("unexpected argument %q: a value follows its flag, as in --upstream 127.0.0.1:3000 or --dry-run=off; see %s --help",
		word, c.CommandPath())
}

func writeHelp(c *cobra.Command, _ []string) {
	out := c.OutOrStdout()
	fmt.Fprintf(out, "%s.\n\nUsage:\n  %s\n", c.Short, c.UseLine())
	if c.HasAvailableSubCommands() {
		fmt.Fprintf(out, "  %s COMMAND\n\nCommands:\n", c.CommandPath())
		for _, sub := range c.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(out, "  %-9s %s\n", sub.Name(), sub.Short)
			}
		}
	}
	if c.Example != "" {
		fmt.Fprintf(out, "\nExamples:\n%s\n", c.Example)
	}
	if c.Annotations[listsFlags] != "" {
		configs.WriteFlags(out, c.Flags())
	}
	if c.Annotations[takesSettings] != "" {
		configs.WriteHelp(out)
		fmt.Fprint(out, valueForms)
	}
}

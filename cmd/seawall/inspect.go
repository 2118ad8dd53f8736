package main

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"seawall/configs"
	"seawall/l7"
)

func checkCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "check [flags]", Short: "Validate the flags and files, and print the settings in force; opens no port",
		Example: "  seawall check --config policy.yaml", Args: noArguments,
	}
	return withSettings(c, func(loader *configs.Loader, _ []string) error {
		return loader.Load(func(config *configs.Config) error {
			for _, warning := range config.Warnings {
				fmt.Fprintln(c.ErrOrStderr(), "seawall: warning:", warning)
			}
			_, err := fmt.Fprint(c.OutOrStdout(), config)
			return failed(err)
		})
	})
}

func presetCommand() *cobra.Command {
	return &cobra.Command{
		Use: "preset NAME", Short: "Print the policy that --preset stands for", Example: "  seawall preset gitea", ValidArgs: configs.PresetNames(),
		RunE: func(c *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("want the name of a preset: " + strings.Join(configs.PresetNames(), ", "))
			}
			text, err := configs.Preset(args[0])
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(c.OutOrStdout(), text)
			return failed(err)
		},
	}
}

func explainCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "explain [flags] METHOD URL", Short: "Print the route, limits, body cap and rank that a request would meet",
		Example: `  seawall explain --config policy.yaml POST https://app.example/login

  # -H, --header adds a field, and is repeatable. --client gives the sender's address.
  seawall explain --config policy.yaml -H 'Content-Type: image/png' --client 203.0.113.7 PUT /files/a.png`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("want a method and a URL, as in: seawall explain --config policy.yaml GET /login")
			}
			return nil
		},
	}
	headers := c.Flags().StringArrayP("header", "H", nil, "a field of the request")
	client := c.Flags().String("client", "", "the address that the request comes from")
	return withSettings(c, func(loader *configs.Loader, args []string) (err error) {
		request := l7.ExplainRequest{Method: args[0], URL: args[1], Headers: *headers}
		if *client != "" {
			if request.Client, err = netip.ParseAddr(*client); err != nil {
				return fmt.Errorf("--client: %q: want an address such as 203.0.113.7", *client)
			}
		}
		return loader.Load(func(config *configs.Config) error {
			explanation, err := explain(config, request)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(c.OutOrStdout(), explanation)
			return failed(err)
		})
	})
}

// explain reads what a proxy with these settings has left in its state folder, and writes nothing there.
// Without the right to read it, a request is explained as on a first start.
func explain(config *configs.Config, request l7.ExplainRequest) (string, error) {
	rules := *config.Policy
	if len(rules.Secret) == 0 && rules.Shield {
		rules.Secret, _ = readSecret(config.StateDir, secretFile)
	}
	var memory l7.Memory
	memory.Standing, _, _ = readLearned(config.ChangesDir, historyFile)
	memory.Learned, _, _ = readLearned(config.ChangesDir, shieldFile)
	return l7.ExplainWith(&rules, request, memory)
}

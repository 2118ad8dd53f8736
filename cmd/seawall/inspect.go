package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"seawall/configs"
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

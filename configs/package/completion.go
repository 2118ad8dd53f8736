//go:build ignore

// Completion writes the shells' completion scripts under the folder that its argument names.
// The scripts ask the installed binary for commands and flags, so they need only its name.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("want one argument: the folder that stands for /usr/share")
	}
	place := func(name string) string {
		path := filepath.Join(os.Args[1], name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			log.Fatal(err)
		}
		return path
	}
	const withDescriptions = true
	seawall := &cobra.Command{Use: "seawall"}
	if err := errors.Join(
		seawall.GenBashCompletionFileV2(place("bash-completion/completions/seawall"), withDescriptions),
		seawall.GenZshCompletionFile(place("zsh/vendor-completions/_seawall")),
		seawall.GenFishCompletionFile(place("fish/vendor_completions.d/seawall.fish"), withDescriptions),
	); err != nil {
		log.Fatal(err)
	}
}

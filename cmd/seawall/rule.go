package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"seawall/cmd/internal/remote"
	"seawall/configs"
	"seawall/l7/admin"
	"seawall/l7/policy"
)

var matcherHelp = map[string]string{
	"agent":   "The User-Agent matches `PATTERN`, in any letter case; * stands for any text. Repeatable, like all matchers.",
	"path":    "The path matches `PATTERN`.",
	"host":    "The host matches `PATTERN`. Here and below, commas join several.",
	"methods": "The method is `METHOD`.",
	"query":   "A parameter of the query matches, as in `page=*`.",
	"header":  "A field matches, as in `'Referer: *'`.",
	"from":    "The client is in `CIDR`.",
	"asn":     "Its network's operator is `ASN`. This needs the proxy's --geo.",
	"country": "Its country is `CODE`, such as DE. This needs the proxy's --geo.",
	"ja4":     "Its TLS fingerprint matches `PATTERN`.",
	"cohort":  "It is of `COHORT`, as seawall top --group cohort shows them.",
	"rank":    "Its `RANK` is member, returning, crawler or stranger.",
	"not":     "Leave out what another matcher selects, as in `rank=member,returning`.",
}

// addMatchers returns a function that gives the flags that were set, as a URL's query has them.
func addMatchers(c *cobra.Command) func() url.Values {
	given := map[string]*[]string{}
	for _, name := range admin.MatcherNames() {
		given[name] = c.Flags().StringArray(name, nil, matcherHelp[name])
	}
	return func() url.Values {
		values := url.Values{}
		for name, texts := range given {
			if len(*texts) > 0 {
				values[name] = *texts
			}
		}
		return values
	}
}

func readMatchers(values url.Values) (match admin.Match, err error) {
	for _, name := range admin.MatcherNames() {
		for _, value := range values[name] {
			if err := match.Add(name, value); err != nil {
				return match, fmt.Errorf("--%w", err)
			}
		}
	}
	return match, nil
}

// ruleFlags are those beside the matchers and the settings.
type ruleFlags struct {
	admin.RuleChange
	preview, list, remove, asJSON bool
}

func ruleCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "rule ACTION [flags]", Short: "Deny, challenge, limit, demote or trust the requests that match, on every node", ValidArgs: policy.Actions(),
		Example: `  seawall rule deny --agent '*bytespider*' --for 1h
  seawall rule challenge --asn 64500 --path '*/blame/*' --not rank=member,returning --preview
  seawall rule limit --agent '*gptbot*' --rate 30/m --name ai
  seawall rule --list
  seawall rule ai --remove`,
		Annotations: map[string]string{listsFlags: "yes"},
	}
	var f ruleFlags
	matchers := addMatchers(c)
	c.Flags().StringVar(&f.Name, "name", "", "Call the rule `NAME`, and replace a live one of that name.")
	c.Flags().StringVar(&f.Rate, "rate", "", "For the action limit: the `RATE` that all who match share, such as 30/m.")
	c.Flags().StringVar(&f.Duration, "for", "", "End the rule after `D`, such as 30m or 7d. Without it, the rule stays.")
	c.Flags().BoolVar(&f.DryRun, "dry-run", false, "Only count its matches.")
	c.Flags().BoolVar(&f.preview, "preview", false, "Show how many recent requests it would have matched, and change nothing.")
	c.Flags().BoolVar(&f.list, "list", false, "List the rules in force, and change nothing.")
	c.Flags().BoolVar(&f.remove, "remove", false, "Remove the live rule whose name is given in place of the action.")
	c.Flags().BoolVar(&f.asJSON, "json", false, "Print the admin port's answer as it is.")
	settings := configs.AddFlags(c.Flags(), adminFlags...)
	c.RunE = func(c *cobra.Command, args []string) error {
		if c.Flags().Changed("for") && f.Duration == "" {
			return errors.New("--for is empty; give a time such as 30m, or leave it out")
		}
		call, err := f.choose(args, matchers())
		if err != nil {
			return err
		}
		return call.run(c, settings, f.asJSON)
	}
	return c
}

func (f *ruleFlags) choose(args []string, matchers url.Values) (call adminCall, err error) {
	describesRule := len(matchers) > 0 || f.preview || f.DryRun || f.Name+f.Rate+f.Duration != ""
	switch {
	case f.list && (f.remove || describesRule || len(args) > 0):
		return call, errors.New("want nothing else: seawall rule --list")
	case f.list:
		return read("/api/rules", remote.PrintRules), nil
	case f.remove && (describesRule || len(args) != 1):
		return call, errors.New("want: seawall rule NAME --remove")
	case f.remove:
		return change(http.MethodDelete, "/api/rules/"+url.PathEscape(args[0]), nil), nil
	case len(args) > 1 || len(args) == 0 && !f.preview:
		return call, errors.New("want one action, as in: seawall rule deny --agent '*bytespider*' --for 1h; put patterns in quotes")
	}
	if f.Action = strings.Join(args, ""); f.Action != "" {
		if _, ok := policy.ParseAction(f.Action); !ok {
			return call, fmt.Errorf("%q is not an action; want %s", f.Action, strings.Join(policy.Actions(), ", "))
		}
	}
	if _, err := admin.ParseDuration(f.Duration); err != nil {
		return call, fmt.Errorf("--for: %w", err)
	}
	f.Match, err = readMatchers(matchers)
	if f.preview {
		return adminCall{http.MethodPost, "/api/rules/preview", f.RuleChange, shownBy(remote.PrintPreview)}, err
	}
	return adminCall{http.MethodPost, "/api/rules", f.RuleChange, shownBy(remote.PrintRuleOutcome)}, err
}

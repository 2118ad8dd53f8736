package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"seawall/cmd/internal/remote"
	"seawall/configs"
	"seawall/counters"
	"seawall/l7/admin"
)

// adminFlags are the settings by which a command finds the port and the token.
var adminFlags = []string{"config", "admin", "admin-token-file", "state-dir"}

// adminCall is what a command asks of the admin port, and how it shows the answer.
type adminCall struct {
	method, path string
	body         any
	show         func(io.Writer, []byte) error
}

func shownBy[T any](show func(io.Writer, T) error) func(io.Writer, []byte) error {
	return func(out io.Writer, reply []byte) error {
		var answer T
		if err := json.Unmarshal(reply, &answer); err != nil {
			return fmt.Errorf("the admin port's answer is of another version; see it with --json: %w", err)
		}
		return show(out, answer)
	}
}

func read[T any](path string, show func(io.Writer, T) error) adminCall {
	return adminCall{method: http.MethodGet, path: path, show: shownBy(show)}
}

func change(method, path string, body any) adminCall {
	return adminCall{method, path, body, shownBy(remote.PrintOutcome)}
}

// operation is a command that calls the admin port.
type operation struct {
	// use is the name and the arguments.
	use, short, example string
	// lasts gives it --for.
	lasts bool
	plan  func(args []string, duration string) (adminCall, error)
	// listPath gives it --list. undoPath gives it --remove, which takes undoArgs arguments.
	listPath, undoPath string
	undoArgs           int
}

func operatorCommands() []*cobra.Command {
	var commands []*cobra.Command
	for _, o := range []operation{
		{
			use: "status", short: "Show a running proxy's connections, limits, upstreams and warnings", example: "seawall status --json",
			plan: func([]string, string) (adminCall, error) { return read("/api/status", remote.PrintStatus), nil },
		}, {
			use: "client IP", short: "Show an address's counts, score and state, with the evidence", example: "seawall client 203.0.113.7",
			plan: func(args []string, _ string) (adminCall, error) {
				return read("/api/clients/"+url.PathEscape(args[0]), remote.PrintClient), checkClients(args[0])
			},
		}, {
			use: "why REFERENCE", short: "Say why a request was refused, from the reference on its page", example: "seawall why D1WW-6HQG-RB27",
			plan: func(args []string, _ string) (adminCall, error) {
				return read("/api/refusals/"+url.PathEscape(args[0]), remote.PrintRefusal), nil
			},
		}, {
			use: "ban IP", short: "Ban an address or a range, on every node", example: "seawall ban 203.0.113.0/24 --for 1h",
			lasts: true, listPath: "/api/bans", plan: planRange("/api/bans"),
		}, {
			use: "unban IP", short: "Lift a ban, manual or automatic, and clear the score", example: "seawall unban 203.0.113.7",
			plan: func(args []string, _ string) (adminCall, error) {
				return change(http.MethodDelete, "/api/bans/"+url.PathEscape(args[0]), nil), checkClients(args[0])
			},
		}, {
			use: "allow IP", short: "Exempt an address or a range from all limits", example: "seawall allow 198.51.100.7 --for 2h",
			lasts: true, listPath: "/api/allows", undoPath: "/api/allows/", undoArgs: 1, plan: planRange("/api/allows"),
		}, {
			use: "limit NAME RATE", short: "Override a limit's rate; the one per address is named ip", example: "seawall limit ip 20/s --for 30m",
			lasts: true, undoPath: "/api/limits/", undoArgs: 1, plan: planOverride,
		}, {
			use: "dry-run on|off", short: "Let pass what limits would refuse, or enforce them", example: "seawall dry-run on --for 10m",
			lasts: true, undoPath: "/api/dry-run", plan: planSwitch("/api/dry-run"),
		}, {
			use: "shield on|off", short: "Raise or lower the shield against scraper fleets, on every node", example: "seawall shield on --for 6h",
			lasts: true, undoPath: "/api/shield", plan: planSwitch("/api/shield"),
		}, {
			use: "reload", short: "Have a running proxy read its policy file again, and say how it went", example: "seawall reload",
			plan: func([]string, string) (adminCall, error) { return change(http.MethodPost, "/api/reload", nil), nil },
		},
	} {
		commands = append(commands, o.command())
	}
	return commands
}

func checkClients(text string) error {
	_, err := admin.ParseClients(text, 0)
	return err
}

func planRange(path string) func([]string, string) (adminCall, error) {
	return func(args []string, duration string) (adminCall, error) {
		return change(http.MethodPost, path, admin.RangeChange{IP: args[0], Duration: duration}), checkClients(args[0])
	}
}

func planOverride(args []string, duration string) (adminCall, error) {
	_, err := counters.ParseRate(args[1])
	return change(http.MethodPut, "/api/limits/"+url.PathEscape(args[0]), admin.RateChange{Rate: args[1], Duration: duration}), err
}

func planSwitch(path string) func([]string, string) (adminCall, error) {
	return func(args []string, duration string) (adminCall, error) {
		on := strings.EqualFold(args[0], "on")
		if !on && !strings.EqualFold(args[0], "off") {
			return adminCall{}, fmt.Errorf("%q: want on or off", args[0])
		}
		return change(http.MethodPut, path, admin.SwitchChange{On: &on, Duration: duration}), nil
	}
}

// operationFlags are those beside the settings.
type operationFlags struct {
	asJSON, list, remove, hasDuration bool
	duration                          string
}

func (o operation) command() *cobra.Command {
	c := &cobra.Command{Use: o.use + " [flags]", Short: o.short, Example: "  " + o.example, Annotations: map[string]string{listsFlags: "yes"}}
	var f operationFlags
	c.Flags().BoolVar(&f.asJSON, "json", false, "Print the admin port's answer as it is.")
	if o.lasts {
		c.Flags().StringVar(&f.duration, "for", "", "End the change after `D`, such as 30m or 7d. Without it, the change stays.")
	}
	if o.listPath != "" {
		c.Flags().BoolVar(&f.list, "list", false, "List those in force, and change nothing.")
	}
	if o.undoPath != "" {
		c.Flags().BoolVar(&f.remove, "remove", false, "Undo the change, so that the settings decide again.")
	}
	settings := configs.AddFlags(c.Flags(), adminFlags...)
	c.RunE = func(c *cobra.Command, args []string) error {
		f.hasDuration = c.Flags().Changed("for")
		call, err := o.choose(f, args)
		if err != nil {
			return err
		}
		return call.run(c, settings, f.asJSON)
	}
	return c
}

func (o operation) choose(f operationFlags, args []string) (adminCall, error) {
	words := strings.Fields(o.use)
	call := read(o.listPath, remote.PrintRanges)
	switch {
	case f.list && f.remove, f.hasDuration && (f.list || f.remove):
		return call, errors.New("give only one of --for, --list and --remove")
	case f.hasDuration && f.duration == "":
		return call, errors.New("--for is empty; give a time such as 30m, or leave it out")
	case f.list && len(args) == 0:
		return call, nil
	case f.list:
		return call, fmt.Errorf("want no argument: seawall %s --list", words[0])
	case f.remove && len(args) == o.undoArgs:
		return change(http.MethodDelete, o.undoPath+url.PathEscape(strings.Join(args, "")), nil), nil
	case f.remove:
		return call, fmt.Errorf("want: seawall %s --remove", strings.Join(words[:1+o.undoArgs], " "))
	case len(args) != len(words)-1:
		return call, fmt.Errorf("want: seawall %s, as in: %s", o.use, o.example)
	}
	if _, err := admin.ParseDuration(f.duration); err != nil {
		return call, fmt.Errorf("--for: %w", err)
	}
	return o.plan(args, f.duration)
}

// run is print for a command that makes one call.
func (call adminCall) run(c *cobra.Command, settings *configs.Flags, asJSON bool) error {
	loader, err := newLoader(settings)
	if err != nil {
		return err
	}
	return call.print(c, loader, c.OutOrStdout(), asJSON)
}

func (call adminCall) print(c *cobra.Command, loader *configs.Loader, out io.Writer, asJSON bool) error {
	reply, err := send(c, loader, call)
	if err != nil {
		return err
	}
	if asJSON {
		_, err = out.Write(reply)
		return failed(err)
	}
	return failed(call.show(out, reply))
}

func send(c *cobra.Command, loader *configs.Loader, call adminCall) (reply []byte, err error) {
	err = callWithToken(loader, func(port remote.Port) (err error) {
		reply, err = port.Call(c.Context(), call.method, call.path, call.body)
		return err
	})
	return reply, err
}

// callWithToken tells a wrong argument or file, which the proxy has refused, from a failure.
func callWithToken(loader *configs.Loader, call func(remote.Port) error) error {
	settings, err := loader.Remote()
	if err != nil {
		return err
	}
	tokens, noToken := findTokens(settings)
	var refusal remote.Refusal
	for _, token := range tokens {
		err = call(remote.Port{Addr: settings.Addr, Token: token})
		if !errors.As(err, &refusal) {
			return failed(err)
		}
		if refusal.Status != http.StatusUnauthorized {
			break
		}
	}
	switch {
	case slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusUnprocessableEntity}, refusal.Status):
		return err
	case refusal.Status == http.StatusUnauthorized && noToken != nil:
		err = fmt.Errorf("this needs the admin token; run it as the proxy's user or root, or give its --state-dir or --admin-token-file (%w)", noToken)
	case refusal.Status == http.StatusUnauthorized:
		err = fmt.Errorf("%w; give the proxy's --state-dir or --admin-token-file", err)
	}
	return failed(err)
}

// findTokens returns those to try in turn. With none it returns an empty one, which will do for a read, and the cause.
func findTokens(settings configs.Remote) (tokens [][]byte, cause error) {
	if settings.Token != nil {
		return [][]byte{settings.Token}, nil
	}
	for _, dir := range settings.StateDirs {
		if token, err := readSecret(dir, tokenFile); err == nil {
			tokens = append(tokens, token)
		} else if cause == nil || errors.Is(err, fs.ErrPermission) {
			cause = err
		}
	}
	if tokens == nil {
		return [][]byte{nil}, cause
	}
	return tokens, nil
}

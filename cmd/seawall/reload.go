package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"seawall/configs"
)

// pollInterval is the time between looks at the policy file, and at the files that the settings name.
const pollInterval = 250 * time.Millisecond

// reload puts in force what load reads. An error is logged, and the old policy stays.
func (n *node) reload(load func(apply func(*configs.Config) error) error) error {
	n.systemd.Reloading()
	defer n.systemd.Ready(os.Getpid())
	n.reloadErr = load(n.apply)
	if n.reloadErr != nil {
		n.log.Lifecycle.Error("reload failed; the old policy stays", "error", n.reloadErr)
		return n.reloadErr
	}
	n.warnOfPolicyFile(false)
	if keys := n.config.NeedsRestart(n.started); len(keys) > 0 {
		n.log.Lifecycle.Warn("some changes need a restart", "settings", strings.Join(keys, ","))
	}
	n.log.Lifecycle.Info("reloaded", "routes", len(n.config.Policy.Routes), "limits", len(n.config.Policy.Limits))
	return nil
}

// followFiles takes the policy file first, since a new one may no longer name a file that has gone.
func (n *node) followFiles(loader *configs.Loader) {
	differs, load := loader.PollPolicy()
	if load != nil && n.config.Watch {
		differs = n.reload(load) != nil
	}
	n.warnOfPolicyFile(differs)

	changed, err := loader.Poll(n.apply)
	for _, path := range changed {
		n.log.Lifecycle.Info("file read again", "file", path)
	}
	if err != nil {
		n.log.Lifecycle.Warn("a changed file cannot be used; its old content stays", "error", err)
	}
}

// warnOfPolicyFile keeps a warning in the status for as long as the file differs from the policy in force.
func (n *node) warnOfPolicyFile(differs bool) {
	var warnings []string
	if differs && n.reloadErr != nil {
		warnings = []string{fmt.Sprintf("%s has changed and is not in force; the last reload failed: %v", n.config.File, n.reloadErr)}
	} else if differs {
		warnings = []string{n.config.File + " has changed and is not in force; run: seawall reload"}
	}
	if slices.Equal(warnings, n.fileWarnings) {
		return
	}
	if !differs {
		n.reloadErr = nil
	} else if n.reloadErr == nil {
		n.log.Lifecycle.Warn("the policy file has changed and is not in force; run: seawall reload", "file", n.config.File)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.fileWarnings = warnings
	n.publish()
}

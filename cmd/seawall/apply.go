package main

import (
	"fmt"
	"slices"

	"seawall/cmd/internal/certs"
	"seawall/cmd/internal/live"
	"seawall/configs"
	"seawall/counters/cluster"
	"seawall/l7/admin"
	"seawall/netedge"
)

// port is an open listener and the settings that it serves under.
type port struct {
	configs.Listener
	socket *netedge.Listener
}

// apply puts a configuration in force, wholly or not at all. Counts, connections and live changes stay.
func (n *node) apply(config *configs.Config) error {
	n.certs.Recall(&config.Certificates, config.Policy.Secret)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.config == nil {
		// A listener serves from the moment it opens, so the policy has to be there first.
		if err := n.applyPolicy(config); err != nil {
			return err
		}
		n.certs.Give(config.Certificates.Given)
	}
	ports, opened, retired, err := n.openPorts(config.Listeners)
	undo := func(err error) error {
		for _, p := range opened {
			p.socket.Close()
		}
		return err
	}
	if err != nil {
		return undo(err)
	}
	if err := n.applyPolicy(config); err != nil {
		return undo(err)
	}
	for _, warning := range config.Warnings {
		if n.config == nil || !slices.Contains(n.config.Warnings, warning) {
			n.log.Lifecycle.Warn(warning)
		}
	}
	n.config, n.ports = config, ports
	n.certs.Give(config.Certificates.Given)
	n.certs.Order(&config.Certificates, n.validationPorts())
	n.conns.set(&n.conns.configured, config.MaxConns, n.edge)
	n.publish()
	for _, p := range retired {
		p.socket.Close()
		n.log.Lifecycle.Info("no longer listening", "addr", p.socket.Addr())
	}
	for _, p := range opened {
		n.log.Lifecycle.Info("listening", "addr", p.socket.Addr(), "mode", p.Mode())
	}
	return nil
}

// follow puts live changes in force, whichever node they were made on.
func (n *node) follow(changes cluster.InForce) {
	n.mu.Lock()
	defer n.mu.Unlock()
	before := n.live
	n.live, n.banned = changes, live.Banned(changes)
	defer live.Report(n.log.Changes, before, changes)
	if n.config == nil {
		return
	}
	if !live.SamePolicy(before, changes) {
		if err := n.applyPolicy(n.config); err != nil {
			n.log.Lifecycle.Error("a live change cannot be put in force", "error", err)
			n.liveWarnings = []string{fmt.Sprint("a live change is not in force; mend this and reload: ", err)}
		}
	}
	n.publish()
}

// applyPolicy leaves the proxy's routes and limits alone where only a list, a rule, a certificate or a listener has changed.
func (n *node) applyPolicy(config *configs.Config) error {
	rules, warnings := live.Policy(config.Policy, n.live)
	rules.Secret = n.secretFor(rules)
	if err := n.openLedger(rules); err != nil {
		return failed(fmt.Errorf("opening the credits (--state-dir): %w", err))
	}
	if n.policy != nil && live.SameButForLists(*n.policy, *rules) {
		n.proxy.SetLists(rules.Allow, rules.Deny)
		n.proxy.SetRules(rules.Rules)
	} else if err := n.proxy.Apply(rules); err != nil {
		return err
	}
	if n.cluster != nil {
		n.cluster.SetFingerprint(fingerprint(rules.Secret))
	}
	for _, warning := range warnings {
		if !slices.Contains(n.liveWarnings, warning) {
			n.log.Events.Warn(warning)
		}
	}
	n.policy, n.liveWarnings = rules, warnings
	return nil
}

// publish hands what is in force to the listeners and to the admin port.
func (n *node) publish() {
	state := &admin.State{
		Configured: n.config.Policy, InForce: n.policy, Credits: n.ledger.Load(), Token: n.config.Admin.Token, Hosts: n.config.Admin.Hosts,
		Warnings: slices.Concat(n.lasting, n.config.Warnings, n.liveWarnings, n.fileWarnings, n.certs.Warnings()), Draining: n.draining,
		Certificates: n.certs.List(),
	}
	if state.Token == nil && n.admin != nil {
		state.Token = n.ownToken()
	}
	for _, key := range n.config.NeedsRestart(n.started) {
		state.Warnings = append(state.Warnings, "the change of "+key+" needs a restart or an upgrade")
	}
	for _, p := range n.ports {
		p.socket.SetRules(n.rules(p.Listener))
		state.Trusted = append(state.Trusted, p.Rules.Trusted)
		state.Certificates = append(state.Certificates, certs.Describe(p.Addr, p.Rules.Certificates)...)
	}
	n.state.Store(state)
}

// openPorts pairs each listener with its socket, opening those that are new. It closes nothing.
func (n *node) openPorts(listeners []configs.Listener) (ports, opened, retired []port, err error) {
	retired = slices.Clone(n.ports)
	for _, listener := range listeners {
		p := port{Listener: listener}
		if i := slices.IndexFunc(retired, func(old port) bool { return old.Addr == listener.Addr }); i >= 0 {
			if retired[i].Mode() != listener.Mode() {
				return nil, opened, nil, fmt.Errorf("changing the mode of the listener %s needs a restart", listener.Addr)
			}
			p.socket = retired[i].socket
			retired = slices.Delete(retired, i, i+1)
		} else if p.socket, err = n.listen(listener); err != nil {
			return nil, opened, nil, failed(fmt.Errorf("%w (--listen)", err))
		} else {
			opened = append(opened, p)
		}
		ports = append(ports, p)
	}
	return ports, opened, retired, nil
}

func (n *node) listen(listener configs.Listener) (*netedge.Listener, error) {
	if inherited, found := n.inherited.Take(publicPortName + listener.Addr); found {
		defer inherited.Close()
		return n.edge.Adopt(inherited.Files, n.rules(listener))
	}
	return n.edge.Listen(listener.Addr, n.rules(listener))
}

func (n *node) rules(listener configs.Listener) netedge.Rules {
	rules := listener.Rules
	rules.Allow, rules.Banned, rules.DryRun = n.policy.Allow, n.banned, n.policy.DryRun
	listener.Answers.Validations = n.certs
	rules.Protocol = n.proxy.Listener(listener.Answers)
	if listener.SiteTLS {
		rules.Certify = n.certs.Certify
	}
	if listener.SiteTLS || len(rules.Certificates) > 0 {
		rules.TicketSecret = n.secretForTickets()
	}
	if listener.Relay == nil && n.certs.Validating() {
		admitAuthority(&rules)
	}
	if relay := listener.Relay; relay != nil {
		upstream := n.proxy.Upstream(listener.Upstream)
		if upstream == nil { // a new port opens just before its policy is in force
			upstream = n.edge.Upstream(relay.Upstream)
		}
		rules.Protocol = &netedge.TCPRelay{Upstream: upstream, ConnectTimeout: relay.ConnectTimeout, FirstByteTimeout: relay.FirstByteTimeout}
	}
	return rules
}

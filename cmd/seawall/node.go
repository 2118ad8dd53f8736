package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"seawall/cmd/internal/eventlog"
	"seawall/configs"
	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7"
	"seawall/netedge"
)

// node is the parts of a running proxy.
type node struct {
	log     *eventlog.Log
	table   *counters.Table
	edge    *netedge.Edge
	proxy   *l7.Proxy
	cluster *cluster.Sync
	// started is the first configuration, and config the one in force.
	started *configs.Config
	// secret signs cookies if the settings name none. It is made when first needed.
	secret []byte
	config *configs.Config
	ports  []port
}

// port is an open listener and the settings that it serves under.
type port struct {
	configs.Listener
	socket *netedge.Listener
}

// start brings the parts up. After an error, close takes down those that came up.
func (n *node) start(config *configs.Config) (err error) {
	if n.table, err = n.openTable(config.Table); err != nil {
		return failed(fmt.Errorf("opening the counter table (--shm, --max-keys): %w", err))
	}
	if redis := config.Redis; redis.URL != "" {
		n.cluster, err = cluster.Start(n.table, cluster.Options{URL: redis.URL, Prefix: redis.Prefix, Interval: redis.SyncInterval, Log: n.log.Events})
		if err != nil {
			return failed(fmt.Errorf("--redis: %w", err))
		}
	}
	loops := runtime.GOMAXPROCS(0)
	n.edge, err = netedge.Start(netedge.Options{Table: n.table, Log: n.log.Events, MaxConns: config.MaxConns, Loops: loops})
	if err != nil {
		return failed(err)
	}
	// The loops block in epoll_wait. With no P to spare, the runtime would take theirs away each time.
	runtime.GOMAXPROCS(loops + 1)
	n.proxy = l7.New(l7.Options{Edge: n.edge, Table: n.table, Log: n.log.Events})
	// A listener serves from the moment it opens, so the policy has to be there first.
	if err := n.applyPolicy(config); err != nil {
		return err
	}
	n.started = config
	return n.apply(config)
}

func (n *node) openTable(want configs.Table) (*counters.Table, error) {
	options := counters.Options{Path: want.Path, MaxKeys: want.MaxKeys, Log: n.log.Events}
	table, err := counters.Open(options)
	if err == nil || !want.IsDefault || want.Path == "" {
		return table, err
	}
	n.log.Lifecycle.Warn("counts are kept in private memory and will not outlive a restart; name a usable file with --shm", "error", err)
	options.Path = ""
	return counters.Open(options)
}

// apply puts a configuration in force, wholly or not at all. Counts and connections stay.
func (n *node) apply(config *configs.Config) error {
	ports, opened, retired, err := n.openPorts(config.Listeners)
	if err == nil && n.config != nil {
		err = n.applyPolicy(config)
	}
	if err != nil {
		for _, p := range opened {
			p.socket.Close()
		}
		return err
	}
	n.edge.SetMaxConns(config.MaxConns)
	for _, p := range ports {
		p.socket.SetRules(n.rules(p.Listener))
	}
	for _, warning := range config.Warnings {
		if n.config == nil || !slices.Contains(n.config.Warnings, warning) {
			n.log.Lifecycle.Warn(warning)
		}
	}
	for _, p := range retired {
		p.socket.Close()
		n.log.Lifecycle.Info("no longer listening", "addr", p.socket.Addr())
	}
	for _, p := range opened {
		n.log.Lifecycle.Info("listening", "addr", p.socket.Addr(), "mode", p.Mode())
	}
	n.config, n.ports = config, ports
	return nil
}

func (n *node) applyPolicy(config *configs.Config) error {
	rules := *config.Policy
	if len(rules.Secret) == 0 && l7.NeedsSecret(&rules) {
		rules.Secret = n.ownSecret(config.StateDir)
	}
	return n.proxy.Apply(&rules)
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
		} else if p.socket, err = n.edge.Listen(listener.Addr, n.rules(listener)); err != nil {
			return nil, opened, nil, failed(fmt.Errorf("%w (--listen)", err))
		} else {
			opened = append(opened, p)
		}
		ports = append(ports, p)
	}
	return ports, opened, retired, nil
}

func (n *node) rules(listener configs.Listener) netedge.Rules {
	rules := listener.Rules
	rules.Protocol = n.proxy
	if relay := listener.Relay; relay != nil {
		rules.Protocol = &netedge.TCPRelay{
			Upstream: n.edge.Upstream(relay.Upstream), ConnectTimeout: relay.ConnectTimeout, FirstByteTimeout: relay.FirstByteTimeout,
		}
	}
	return rules
}

// close takes down whatever is still up.
func (n *node) close() {
	if n.edge != nil {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		n.edge.Shutdown(now)
	}
	if n.cluster != nil {
		if err := n.cluster.Close(); err != nil {
			n.log.Lifecycle.Warn("leaving the cluster", "error", err)
		}
	}
	if n.table != nil {
		if err := n.table.Close(); err != nil {
			n.log.Lifecycle.Warn("closing the counter table", "error", err)
		}
	}
}

package main

import (
	"seawall/cmd/internal/certs"
	"seawall/configs"
	"seawall/counters"
	"seawall/netedge"
)

func (n *node) openCertificates(config *configs.Config) {
	n.certs = certs.New(certs.Options{StateDir: config.StateDir, Cluster: n.cluster, Files: n.files, Log: n.log.Lifecycle, OnChange: func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if !n.draining {
			n.publish()
		}
	}})
}

// validationPorts are the first of each kind. The caller holds mu.
func (n *node) validationPorts() (ports certs.Ports) {
	for _, p := range n.ports {
		switch {
		case p.SiteTLS && !ports.TLS.IsValid():
			ports.TLS = p.socket.Addr()
		case !p.SiteTLS && len(p.Rules.Certificates) == 0 && p.Relay == nil && !ports.HTTP.IsValid():
			ports.HTTP = p.socket.Addr()
		}
	}
	return ports
}

// admitAuthority lets every address connect, as an authority calls from addresses that it does not publish. Bans
// and the deny list still hold for each request, and limits on requests never applied to a validation.
func admitAuthority(rules *netedge.Rules) {
	if rules.Bans == netedge.BansAtAccept {
		rules.Bans = netedge.BansByRequest
	}
	rules.Deny, rules.ConnRate, rules.ConnsPerIP, rules.ClusterConnsPerIP = nil, counters.Rate{}, 0, 0
}

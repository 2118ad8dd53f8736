package main

import (
	"fmt"

	"seawall/netedge/kernelban"
)

// mirrorBans comes once the listeners are open. From then on the mirror follows them by itself, until stop.
func (n *node) mirrorBans() (stop func(), err error) {
	mirror, err := kernelban.Start(kernelban.Options{Edge: n.edge, Table: n.table, Log: n.log.Lifecycle})
	if err != nil {
		return nil, failed(fmt.Errorf("--nftables: %w", err))
	}
	return func() {
		if err := mirror.Close(); err != nil {
			n.log.Lifecycle.Warn("the bans in the kernel stay for some seconds more", "error", err)
		}
	}, nil
}

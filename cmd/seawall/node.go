package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"seawall/cmd/internal/certs"
	"seawall/cmd/internal/eventlog"
	"seawall/cmd/internal/handover"
	"seawall/cmd/internal/memcap"
	"seawall/cmd/internal/systemd"
	"seawall/configs"
	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/counters/statedir"
	"seawall/l7"
	"seawall/l7/admin"
	"seawall/l7/policy"
	"seawall/netedge"
	"seawall/netedge/kernelban"
	"seawall/netedge/offload"
)

// node is the parts of a running proxy.
type node struct {
	log       *eventlog.Log
	systemd   systemd.Notifier
	inherited *handover.Inheritance
	// started is the first configuration, less its policy and listeners, which may hold long lists.
	started *configs.Config
	// files says what is wrong with the state folder, and saver writes what has been learned there.
	files *statedir.Warnings
	saver offload.Pool

	cgroup        memcap.Cgroup
	table         *counters.Table
	tableIsShared bool
	edge          *netedge.Edge
	conns         connCap
	hasDrained    bool
	proxy         *l7.Proxy
	cluster       *cluster.Sync
	changes       *cluster.Changes
	ledger        ledger
	admin         *adminPort
	mirror        *kernelban.Mirror
	certs         *certs.Keeper
	// reloads carries the admin port's wishes to the goroutine that owns the configuration.
	reloads chan chan error
	// reloadErr is why the last reload failed. Only that goroutine uses it.
	reloadErr error
	// state is what the admin port sees of the fields below.
	state atomic.Pointer[admin.State]

	// mu guards the rest, since live changes arrive on other goroutines. Those come under a lock of
	// n.changes, so whoever holds mu must not call that.
	mu     sync.Mutex
	config *configs.Config
	live   cluster.InForce
	// policy and banned are made of those two.
	policy *policy.Policy
	banned *netedge.AddrSet
	ports  []port
	// secret and token stand in for those that the settings do not name. Each is made when first needed.
	secret, token []byte
	unkept        []unkeptSecret
	// lasting warnings hold for the life of the process, liveWarnings until the next policy, and fileWarnings until a reload.
	lasting, liveWarnings, fileWarnings []string
	draining                            bool
}

func newNode(log *eventlog.Log, inherited *handover.Inheritance) *node {
	return &node{
		log: log, inherited: inherited, reloads: make(chan chan error), cgroup: ownCgroup(),
		systemd: systemd.Notifier{Socket: os.Getenv("NOTIFY_SOCKET"), Log: log.Lifecycle},
		files:   statedir.NewWarnings(log.Lifecycle), saver: offload.Pool{Workers: 1},
	}
}

// start brings the parts up. After an error, close takes down those that came up.
func (n *node) start(config *configs.Config) (err error) {
	n.started = new(*config)
	n.started.Policy, n.started.Listeners, n.started.Certificates = nil, nil, configs.Certificates{}
	accessLog, err := openAccessLog(config.AccessLog, n.log.Events)
	if err != nil {
		return failed(err)
	}
	if err = n.openTable(config.Table); err != nil {
		return failed(fmt.Errorf("opening the counter table (--shm, --max-keys): %w", err))
	}
	if redis := config.Redis; redis.URL != "" {
		n.cluster, err = cluster.Start(n.table, cluster.Options{
			URL: redis.URL, Prefix: redis.Prefix, Interval: redis.SyncInterval, Fingerprint: fingerprint(n.secretFor(config.Policy)), Log: n.log.Events,
		})
		if err != nil {
			return failed(fmt.Errorf("--redis: %w", err))
		}
	}
	if err = n.openChanges(config); err != nil {
		return failed(fmt.Errorf("reading the live changes (--state-dir): %w", err))
	}
	loops := runtime.GOMAXPROCS(0)
	n.edge, err = netedge.Start(netedge.Options{
		Table: n.table, Log: n.log.Events, MaxConns: config.MaxConns, SocketQueue: n.cgroup.SocketQueue(), Loops: loops, KeepProcessors: true,
	})
	if err != nil {
		return failed(err)
	}
	// The loops block in epoll_wait and keep their Ps. As many again serve their handshakes and all other goroutines.
	runtime.GOMAXPROCS(2 * loops)
	n.proxy = l7.New(l7.Options{
		Edge: n.edge, Table: n.table, Credits: &n.ledger, Log: n.log.Events, AccessLog: accessLog, Unobserved: config.Admin.Addr == "",
		Standing: n.loadLearned(historyFile, "the regulars"), Learned: n.loadLearned(shieldFile, "the shapes, members and crawlers"),
	})
	n.openCertificates(config)
	if err = n.apply(config); err != nil {
		return err
	}
	if config.NFTables { // the mirror follows the open listeners by itself
		if n.mirror, err = kernelban.Start(kernelban.Options{Edge: n.edge, Table: n.table, Log: n.log.Lifecycle}); err != nil {
			return failed(fmt.Errorf("--nftables: %w", err))
		}
	}
	if err = n.openAdmin(config); err != nil {
		return err
	}
	n.table.Commit()
	return nil
}

func (n *node) openTable(want configs.Table) (err error) {
	options := counters.Options{Path: want.Path, MaxKeys: want.MaxKeys, Log: n.log.Events, Tentative: true}
	if inherited, found := n.inherited.Take(tableName + want.Path); found {
		defer inherited.Close()
		options.Inherited = inherited.Files[0]
	}
	n.table, err = counters.Open(options)
	n.tableIsShared = err == nil && want.Path != ""
	// A successor without the table would refill every limit. Its predecessor had better go on.
	if err == nil || !want.IsDefault && !statedir.IsDiskFault(err) || want.Path == "" || n.inherited.SharedTable {
		return err
	}
	n.warn("counts are kept in private memory and will not outlive a restart; name a usable file with --shm", err)
	options.Path = ""
	n.table, err = counters.Open(options)
	return err
}

// warn logs a lasting fault, and keeps it for the status. The caller holds mu, unless no port is open yet.
func (n *node) warn(warning string, cause error) {
	n.log.Lifecycle.Warn(warning, "error", cause)
	n.lasting = append(n.lasting, fmt.Sprintf("%s: %v", warning, cause))
}

// stopServing closes the ports, and lets open requests finish until ctx ends. It returns how many connections it cut.
func (n *node) stopServing(ctx context.Context) (cut int) {
	if n.edge == nil || n.hasDrained {
		return 0
	}
	n.hasDrained = true
	if n.certs != nil {
		n.certs.Close()
	}
	var closing sync.WaitGroup
	defer closing.Wait()
	if n.admin != nil {
		closing.Go(n.admin.Close)
	}
	return n.edge.Shutdown(ctx)
}

// close takes down whatever is still up.
func (n *node) close() {
	report := func(what string, err error) {
		if err != nil {
			n.log.Lifecycle.Warn(what, "error", err)
		}
	}
	if n.mirror != nil {
		report("the bans in the kernel stay for some seconds more", n.mirror.Close())
	}
	if n.started != nil {
		// A successor that fails late may already have taken some of its predecessor's clients.
		ctx, cancel := context.WithTimeout(context.Background(), n.started.DrainTimeout)
		defer cancel()
		n.stopServing(ctx)
	}
	if n.changes != nil {
		n.changes.Close()
	}
	if n.proxy != nil {
		n.proxy.Close()
	}
	if credits := n.ledger.Load(); credits != nil {
		credits.Close()
	}
	if n.cluster != nil {
		report("leaving the cluster", n.cluster.Close())
	}
	if n.table != nil {
		report("closing the counter table", n.table.Close())
	}
}

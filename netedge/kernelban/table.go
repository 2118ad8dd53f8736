package kernelban

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

const (
	// leasePrefix is how other processes, of any version, find the lease. It must not change.
	leasePrefix = "lease_"
	// perBatch keeps a message under netlink's 64 KiB, and a transaction within a default socket buffer.
	perBatch = 512
	// kernelTimeout bounds the wait for acknowledgements, not all of which come after some errors.
	kernelTimeout = 5 * time.Second
)

// family is the sets of one IP version, and where its header has the addresses.
type family struct {
	protocol            byte
	source, destination uint32
	automatic, manual   *nftables.Set
}

// table is our table in the kernel. Each transaction has a socket of its own, so none reads another's replies.
type table struct {
	layout
	handle     *nftables.Table
	lease      *nftables.Set
	leaseTime  time.Duration
	ipv4, ipv6 family
}

func newTable(l layout, owner string, leaseTime time.Duration) *table {
	t := &table{layout: l, leaseTime: leaseTime, handle: &nftables.Table{Name: l.name, Family: nftables.TableFamilyINet}}
	var id uint32
	set := func(s nftables.Set) *nftables.Set {
		id++
		s.Table, s.ID = t.handle, id
		return &s
	}
	// The sizes leave room for elements that the kernel has yet to collect.
	sets := func(f family, suffix string, key nftables.SetDatatype) family {
		f.automatic = set(nftables.Set{Name: "automatic" + suffix, KeyType: key, HasTimeout: true, Size: 2 * maxAutomatic})
		f.manual = set(nftables.Set{Name: "manual" + suffix, KeyType: key, Interval: true, Size: 4 * maxManual})
		return f
	}
	t.lease = set(nftables.Set{Name: leasePrefix + owner, KeyType: nftables.TypeInetProto, HasTimeout: true})
	t.ipv4 = sets(family{protocol: unix.NFPROTO_IPV4, source: 12, destination: 16}, "4", nftables.TypeIPAddr)
	t.ipv6 = sets(family{protocol: unix.NFPROTO_IPV6, source: 8, destination: 24}, "6", nftables.TypeIP6Addr)
	return t
}

func (t *table) familyOf(addr netip.Addr) *family {
	if addr.Is4() {
		return &t.ipv4
	}
	return &t.ipv6
}

func connect() *nftables.Conn {
	c := new(nftables.Conn)
	nftables.WithSockOptions(func(socket *netlink.Conn) error { return socket.SetDeadline(time.Now().Add(kernelTimeout)) })(c)
	return c
}

// exists also finds out whether nftables can be used at all.
func (t *table) exists() (bool, error) {
	_, err := connect().ListTableOfFamily(t.name, t.handle.Family)
	if errors.Is(err, unix.ENOENT) {
		return false, nil
	}
	return err == nil, err
}

// heldByAnother reports whether another process has a lease on the table that has not run out.
func (t *table) heldByAnother() (bool, error) {
	if exists, err := t.exists(); !exists {
		return false, err
	}
	sets, err := connect().GetSets(t.handle)
	for _, set := range sets {
		if strings.HasPrefix(set.Name, leasePrefix) && set.Name != t.lease.Name {
			elements, err := connect().GetSetElements(set)
			return len(elements) > 0, err
		}
	}
	return false, err
}

// create puts an empty table in the place of any that has its name, in one transaction.
func (t *table) create() error {
	c := connect()
	c.AddTable(t.handle) // so that there is one to delete
	c.DelTable(t.handle)
	c.AddTable(t.handle)
	err := c.AddSet(t.lease, t.leaseElement())
	// The input hook comes after address translation, and sees no traffic that is only passing through.
	c.AddChain(t.input())
	for _, f := range []*family{&t.ipv4, &t.ipv6} {
		err = errors.Join(err, c.AddSet(f.automatic, nil), c.AddSet(f.manual, nil))
		chain, size := c.AddChain(&nftables.Chain{Table: t.handle, Name: f.chain()}), f.automatic.KeyType.Bytes
		source := load(expr.PayloadBaseNetworkHeader, f.source, size)
		client := []expr.Any{source}
		if f == &t.ipv6 && t.ipv6Prefix < 128 {
			client = append(client, &expr.Bitwise{
				SourceRegister: 1, DestRegister: 1, Len: size, Mask: net.CIDRMask(t.ipv6Prefix, 128), Xor: make([]byte, size),
			})
		}
		for _, match := range [][]expr.Any{append(client, isIn(f.automatic)), {source, isIn(f.manual)}} {
			drop := []expr.Any{&expr.Counter{}, &expr.Verdict{Kind: expr.VerdictDrop}}
			c.AddRule(&nftables.Rule{Table: t.handle, Chain: chain, Exprs: slices.Concat(f.match(), match, drop)})
		}
	}
	if err != nil {
		return err
	}
	if err = c.Flush(); err != nil {
		return err
	}
	// Each rule is acknowledged and echoed, and the replies must fit in the socket's buffer.
	const rulesPerBatch = 16
	return inBatches(t, t.addrs, rulesPerBatch, func(c *nftables.Conn, addrs []netip.AddrPort) error {
		for _, addr := range addrs {
			c.AddRule(t.guard(addr))
		}
		return nil
	})
}

func (t *table) input() *nftables.Chain {
	return &nftables.Chain{
		Table: t.handle, Name: "input", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookInput, Priority: nftables.ChainPriorityRef(*nftables.ChainPriorityFilter - 10),
	}
}

// guard sends one address's packets past the bans, while the lease lasts.
func (t *table) guard(addr netip.AddrPort) *nftables.Rule {
	const portOffset, portSize = 2, 2
	f, transport := t.familyOf(addr.Addr()), &expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}
	rule := append(f.match(), transport, equals(unix.IPPROTO_TCP),
		load(expr.PayloadBaseTransportHeader, portOffset, portSize), equals(binary.BigEndian.AppendUint16(nil, addr.Port())...))
	if ip := addr.Addr(); !ip.IsUnspecified() {
		rule = append(rule, load(expr.PayloadBaseNetworkHeader, f.destination, f.automatic.KeyType.Bytes), equals(ip.AsSlice()...))
	}
	rule = append(rule, transport, isIn(t.lease), &expr.Verdict{Kind: expr.VerdictJump, Chain: f.chain()})
	return &nftables.Rule{Table: t.handle, Chain: t.input(), Exprs: rule}
}

func (f *family) chain() string { return strings.Replace(f.manual.Name, "manual", "bans", 1) }

func (f *family) match() []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, equals(f.protocol)}
}

func load(base expr.PayloadBase, offset, size uint32) expr.Any {
	return &expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: size}
}

func equals(data ...byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: data} }

func isIn(set *nftables.Set) expr.Any {
	return &expr.Lookup{SourceRegister: 1, SetName: set.Name, SetID: set.ID}
}

func (t *table) leaseElement() []nftables.SetElement {
	return []nftables.SetElement{{Key: []byte{unix.IPPROTO_TCP}, Timeout: t.leaseTime}}
}

// change renews the lease and does the work, or neither. It fails with ENOENT if the table is not ours.
func (t *table) change(work func(*nftables.Conn) error) error {
	c := connect()
	c.FlushSet(t.lease)
	if err := errors.Join(c.SetAddElements(t.lease, t.leaseElement()), work(c)); err != nil {
		return err
	}
	return c.Flush()
}

func inBatches[T any](t *table, items []T, size int, work func(*nftables.Conn, []T) error) error {
	for batch := range slices.Chunk(items, size) {
		if err := t.change(func(c *nftables.Conn) error { return work(c, batch) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) renew() error { return t.change(func(*nftables.Conn) error { return nil }) }

// remove leaves alone a table that is no longer ours.
func (t *table) remove() error {
	c := connect()
	c.FlushSet(t.lease)
	c.DelTable(t.handle)
	if err := c.Flush(); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

// ban is a client, and how long the kernel is to hold it.
type ban struct {
	addr netip.Addr
	left time.Duration
}

// setAutomatic adds the bans, or with lift takes them away.
func (t *table) setAutomatic(bans []ban, lift bool) error {
	return inBatches(t, bans, perBatch, func(c *nftables.Conn, batch []ban) (err error) {
		bySet := map[*nftables.Set][]nftables.SetElement{}
		for _, b := range batch {
			// To the kernel, a timeout of under a millisecond is none.
			set := t.familyOf(b.addr).automatic
			bySet[set] = append(bySet[set], nftables.SetElement{Key: b.addr.AsSlice(), Timeout: max(b.left, time.Millisecond)})
		}
		for set, elements := range bySet {
			// Deleting an element that has just expired would fail the transaction, so it is added first.
			err = errors.Join(err, c.SetAddElements(set, elements))
			if lift {
				for i := range elements {
					elements[i].Timeout = 0
				}
				err = errors.Join(err, c.SetDeleteElements(set, elements))
			}
		}
		return err
	})
}

// setManual replaces the ranges. Until it is done, the listeners refuse those that are missing.
func (t *table) setManual(spans []netipx.IPRange) error {
	err := t.change(func(c *nftables.Conn) error {
		c.FlushSet(t.ipv4.manual)
		c.FlushSet(t.ipv6.manual)
		return nil
	})
	if err != nil {
		return err
	}
	return inBatches(t, spans, perBatch, func(c *nftables.Conn, batch []netipx.IPRange) (err error) {
		bySet := map[*nftables.Set][]nftables.SetElement{}
		for _, s := range batch {
			set := t.familyOf(s.From()).manual
			bySet[set] = append(bySet[set], nftables.SetElement{Key: s.From().AsSlice()})
			if end := s.To().Next(); end.IsValid() {
				bySet[set] = append(bySet[set], nftables.SetElement{Key: end.AsSlice(), IntervalEnd: true})
			}
		}
		for set, elements := range bySet {
			err = errors.Join(err, c.SetAddElements(set, elements))
		}
		return err
	})
}

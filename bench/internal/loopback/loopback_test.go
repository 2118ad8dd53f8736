package loopback

import (
	"net"
	"testing"
	"time"
)

func TestAClientArrivesFromItsOwnAddressAndSeesAReset(t *testing.T) {
	port, err := Reserve()
	if err != nil {
		t.Fatal(err)
	}
	defer port.Close()
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(port.Addr()))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := Client{Group: 7, Index: 254}.Dial(t.Context(), port)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	accepted, err := listener.AcceptTCP()
	if err != nil {
		t.Fatal(err)
	}
	if from := accepted.RemoteAddr().(*net.TCPAddr).IP.String(); from != "127.7.1.1" || !Established(conn) {
		t.Errorf("from %s, established %v", from, Established(conn))
	}
	Reset(accepted)
	for deadline := time.Now().Add(10 * time.Second); Established(conn); {
		if time.Now().After(deadline) {
			t.Fatal("the reset went unseen")
		}
	}
}

func TestAGroupsAddressesAreDistinctAndOnLoopback(t *testing.T) {
	seen := map[[4]byte]bool{}
	for i := range 2 * GroupSize {
		addr := Client{Group: 255, Index: i}.Addr()
		if !addr.IsLoopback() || addr.As4()[3] == 255 {
			t.Fatalf("client %d is %v", i, addr)
		}
		seen[addr.As4()] = true
	}
	if len(seen) != GroupSize {
		t.Errorf("%d addresses, want %d", len(seen), GroupSize)
	}
}

func TestCrowdsShareNetworksButNoAddress(t *testing.T) {
	seen := map[Client]bool{}
	for crowd := range Crowds {
		for i := range crowdSize {
			seen[Scattered(crowd, i)] = true
		}
	}
	if len(seen) != Crowds*crowdSize {
		t.Errorf("%d addresses, want %d", len(seen), Crowds*crowdSize)
	}
	networks := func(crowd, size int) map[[3]byte]bool {
		set := map[[3]byte]bool{}
		for i := range size {
			set[[3]byte(Scattered(crowd, i).Addr().AsSlice())] = true
		}
		return set
	}
	few, many := networks(1, 50), networks(3, 2000)
	for network := range few {
		if !many[network] {
			t.Errorf("the larger crowd has nobody in %v", network)
		}
	}
	if len(few) != 50 {
		t.Errorf("50 clients are in %d networks", len(few))
	}
}

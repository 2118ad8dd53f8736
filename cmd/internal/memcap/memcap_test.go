package memcap

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/fstest"
)

func system(files ...string) fstest.MapFS {
	root := fstest.MapFS{}
	for i := 0; i < len(files); i += 2 {
		root[files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	return root
}

func TestTheLowestLimitCounts(t *testing.T) {
	const own, mounts, top = "proc/self/cgroup", "proc/self/mountinfo", "sys/fs/cgroup/"
	for want, root := range map[int64]fstest.MapFS{
		0:   system(own, "4:memory:/\n0::/a\n", top+"memory/memory.limit_in_bytes", "9223372036854771712\n", top+"a/memory.max", "max\n"),
		100: system(own, "0::/a/b\n", top+"a/b/memory.max", "200\n", top+"a/memory.max", "100\n"),
		200: system(own, "0::/\n", top+"memory.max", "200\n"),
		300: system(own, "5:cpu:/x\n4:memory:/docker/x\n", top+"memory/memory.limit_in_bytes", "300\n"),
		400: system(own, "4:cpu,memory:/\n", top+"cpu,memory/memory.limit_in_bytes", "400\n"),
		500: system(own, "0::/\n", top+"memory.max", "900\n", top+"memory.high", "500\n"),
		600: system(own, "4:memory:/pods/a/b\n", top+"memory/memory.limit_in_bytes", "9223372036854771712\n",
			top+"memory/memory.stat", "cache 1\nhierarchical_memory_limit 600\nhierarchical_memsw_limit 7\n"),
		700: system(own, "4:memory:/docker/x/web\n", mounts, "9 8 0:1 /docker/x /sys/fs/cgroup/memory ro master:1 - cgroup cgroup rw,memory\n",
			top+"memory/web/memory.limit_in_bytes", "700\n", top+"memory/memory.limit_in_bytes", "900\n"),
		800: system(own, "0::/a\n", mounts, "8 7 0:1 / /cpu rw - cgroup cgroup rw,cpu\n9 7 0:2 / /groups rw - cgroup2 none rw\n", "groups/a/memory.max", "800\n"),
	} {
		if got := OwnCgroup(root).Limit; got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestSocketsCountInTheOwnGroup(t *testing.T) {
	const top = "sys/fs/cgroup/"
	c := OwnCgroup(system("proc/self/cgroup", "0::/a/b\n", top+"a/memory.max", "268435456\n", top+"a/memory.current", "1", top+"a/memory.stat", "sock 9\n",
		top+"a/b/memory.current", "1", top+"a/b/memory.stat", "anon 1\nsock 20\nslab_reclaimable 4\nslab_unreclaimable 300\n"))
	if c.KernelUse() != 320 || c.SocketQueue() != 64<<10 {
		t.Errorf("%d for the kernel, and %d unsent", c.KernelUse(), c.SocketQueue())
	}
	for _, roomy := range []Cgroup{{}, {Limit: 64 << 30}} {
		if roomy.SocketQueue() != 0 || roomy.KernelUse() != 0 {
			t.Errorf("%+v holds sockets back", roomy)
		}
	}
}

func FuzzCgroup(f *testing.F) {
	f.Add("0::/../a", "12", "sock 1\n")
	f.Fuzz(func(t *testing.T, membership, limit, stat string) {
		const top = "sys/fs/cgroup/memory."
		c := OwnCgroup(system("proc/self/cgroup", membership, top+"max", limit, top+"current", "1", top+"stat", stat))
		if c.Limit < 0 || c.Limit >= unlimited || c.KernelUse() < 0 {
			t.Errorf("a limit of %d, with %d for the kernel", c.Limit, c.KernelUse())
		}
	})
}

func TestAFewConnectionsAreShedOnlyForTheirSockets(t *testing.T) {
	v, few := Valve{Budget: 80}, func() int { return 100 }
	if forCache, forSockets := v.Adjust(100, 0, few), v.Adjust(20, 80, few); forCache != 0 || forSockets != 50 || v.Cap != fewestConns {
		t.Errorf("%d go for a full heap and %d for full sockets, under a cap of %d", forCache, forSockets, v.Cap)
	}
}

// The model is a crowd that takes every slot it can, at a fixed cost each, and then leaves.
func TestTheValveHoldsACrowdWithinTheBudgetAndOpensAgain(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		v, each, open := Valve{Budget: 200 << 20}, int64(8+random.IntN(150))<<10, 0
		adjust := func() { open -= v.Adjust(10<<20+int64(open)*each, 0, func() int { return open }) }
		for step := range 1000 {
			if open += random.IntN(200); v.Cap > 0 {
				open = min(open, v.Cap)
			}
			if used := int64(open) * each; used > v.Budget || step > 500 && used < v.Budget/2 {
				t.Fatalf("step %d: %d connections of %d bytes", step, open, each)
			}
			adjust()
		}
		open = 50
		if adjust(); v.Cap != 0 {
			t.Fatalf("the cap stays at %d", v.Cap)
		}
	}
}

func TestAnEbbIsReportedOnceAndOnlyIfItLasts(t *testing.T) {
	var e Ebb
	for i, spell := range []struct{ open, looks, ebbs int }{
		{smallestCrowd - 1, 1, 0}, {0, 3 * ebbLooks, 0},
		{2000, 1, 0}, {500, 3 * ebbLooks, 0},
		{0, ebbLooks - 1, 0}, {2000, 1, 0}, {499, ebbLooks - 1, 0}, {499, 1, 1}, {499, 3 * ebbLooks, 0},
		{0, 3 * ebbLooks, 1},
	} {
		ebbs := 0
		for range spell.looks {
			if e.Look(spell.open) {
				ebbs++
			}
		}
		if ebbs != spell.ebbs {
			t.Errorf("spell %d, %+v: %d ebbs", i, spell, ebbs)
		}
	}
}

func TestALullCollectsOnceAfterMuchWork(t *testing.T) {
	const live = 20 << 20
	var l Lull
	var allocated int64
	for i, look := range []struct {
		more    int64
		collect bool
	}{{live / 2, false}, {0, false}, {live, false}, {restingBytes, false}, {restingBytes - 1, true}, {0, false}} {
		allocated += look.more
		if collect, release := l.Look(allocated, live, 1); collect != look.collect || release {
			t.Errorf("look %d: collect %v, release %v", i, collect, release)
		}
	}
}

func TestAnIdleProgramIsReleasedEverMoreSeldom(t *testing.T) {
	var l Lull
	var at []int
	for look := range 5000 {
		if _, release := l.Look(0, 0, 0); release {
			at = append(at, look)
		}
	}
	if !slices.Equal(at[:4], []int{0, 2, 5, 9}) || at[len(at)-1]-at[len(at)-2] != longestPause+1 {
		t.Errorf("released at %v", at)
	}
}

const smaps = `00400000-0159c000 r-xp 00000000 fe:00 7 /usr/bin/sea wall
Anonymous:             0 kB
Swap:                  0 kB
VmFlags: rd ex mr mw me
0159c000-027cf000 r--p 0119c000 fe:00 7 /usr/bin/sea wall
Anonymous:             4 kB
VmFlags: rd mr mw me
027cf000-028fa000 r--p 0119c000 fe:00 7 /usr/bin/sea wall
Anonymous:             0 kB
Swap:                  4 kB
VmFlags: rd mr mw me
028fa000-0496c000 rw-p 023cf000 fe:00 7 /usr/bin/sea wall
Anonymous:             0 kB
VmFlags: rd wr mr mw me
7fd0f09a9000-7fd0f28e0000 r-xp 00000000 00:00 0 [vdso]
Anonymous:             0 kB
VmFlags: rd ex mr mw me
`

func TestOnlyPagesThatTheFileHoldsAreReleased(t *testing.T) {
	if got := cleanMappings(smaps); !slices.Equal(got, []mapping{{0x400000, 0x159c000}}) {
		t.Errorf("got %x", got)
	}
}

func FuzzCleanMappings(f *testing.F) {
	f.Add(smaps)
	f.Fuzz(func(t *testing.T, text string) {
		for _, m := range cleanMappings(text) {
			if m.start >= m.end {
				t.Errorf("got %x", m)
			}
		}
	})
}

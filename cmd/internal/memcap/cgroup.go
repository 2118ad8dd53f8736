// Package memcap finds how much memory the process may use, and how many connections fit in it.
package memcap

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// unlimited is below the number that the first version of cgroups writes for no limit.
const unlimited = 1 << 60

// Cgroup is what the kernel allows the process.
type Cgroup struct {
	// Limit is the lowest of the process's own group and those above it, or 0 if there is none.
	Limit int64

	root fs.FS
	// stat is empty under the first version, which does not count sockets against the limit.
	stat string
}

// OwnCgroup reads the limit, once.
func OwnCgroup(root fs.FS) Cgroup {
	c := Cgroup{root: root}
	membership, _ := fs.ReadFile(root, "proc/self/cgroup") // without it there is no limit to know of
	for line := range strings.Lines(string(membership)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		// A container may see only the top of this path, which is then its own group.
		for group, more := path.Clean("/"+fields[2]), true; more; group, more = path.Dir(group), group != "/" {
			dir := path.Join("sys/fs/cgroup", fields[1], group)
			if slices.Contains(strings.Split(fields[1], ","), "memory") {
				c.lowerTo(dir + "/memory.limit_in_bytes")
			} else if fields[1] == "" {
				c.lowerTo(dir + "/memory.max")
				c.lowerTo(dir + "/memory.high")
				if _, err := fs.Stat(root, dir+"/memory.current"); err == nil && c.stat == "" {
					c.stat = dir + "/memory.stat"
				}
			}
		}
	}
	return c
}

func (c *Cgroup) lowerTo(file string) {
	text, _ := fs.ReadFile(c.root, file)
	if n := size(string(text)); n > 0 && (c.Limit == 0 || n < c.Limit) {
		c.Limit = n
	}
}

func size(text string) int64 {
	if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil && n > 0 && n < unlimited {
		return n
	}
	return 0
}

// KernelUse returns what sockets and their queues now take of the limit.
func (c *Cgroup) KernelUse() (bytes int64) {
	if c.Limit == 0 || c.stat == "" {
		return 0
	}
	text, _ := fs.ReadFile(c.root, c.stat)
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, " "); name == "sock" || name == "slab_unreclaimable" {
			bytes = min(bytes+size(value), unlimited)
		}
	}
	return bytes
}

// SocketQueue is the most of a reply that one socket may queue, or 0 for the kernel's own cap of some
// megabytes. At that size, a hundred clients that stop reading would use up a small limit at once.
func (c *Cgroup) SocketQueue() int {
	const share, least, roomy = 4096, 64 << 10, 2 << 30
	if c.Limit == 0 || c.Limit >= roomy {
		return 0
	}
	return int(max(c.Limit/share, least))
}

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
		isFirstVersion := slices.Contains(strings.Split(fields[1], ","), "memory")
		if !isFirstVersion && fields[1] != "" {
			continue
		}
		mount, own := findMount(root, fields[1], path.Clean("/"+fields[2]))
		// A container may see only the top of this path, which is then its own group.
		for group, more := own, true; more; group, more = path.Dir(group), group != "/" {
			if dir := path.Join(mount, group); isFirstVersion {
				c.readFirstVersion(dir)
			} else {
				c.readSecondVersion(dir)
			}
		}
	}
	return c
}

// findMount returns the folder of a hierarchy, and the group's path from there. A mount may show only a branch.
func findMount(root fs.FS, controllers, group string) (mount, within string) {
	mounts, _ := fs.ReadFile(root, "proc/self/mountinfo") // without it the usual place is tried
	for line := range strings.Lines(string(mounts)) {
		before, after, _ := strings.Cut(line, " - ")
		place, system := strings.Fields(before), strings.Fields(after)
		if len(place) < 5 || len(system) < 3 {
			continue
		}
		isIt := system[0] == "cgroup2"
		if controllers != "" {
			isIt = system[0] == "cgroup" && slices.Contains(strings.Split(system[2], ","), "memory")
		}
		if rest, isShown := strings.CutPrefix(group+"/", strings.TrimSuffix(place[3], "/")+"/"); isIt && isShown {
			return path.Join(".", place[4]), path.Clean("/" + rest)
		}
	}
	return path.Join("sys/fs/cgroup", controllers), group
}

func (c *Cgroup) readFirstVersion(dir string) {
	c.lowerTo(c.read(dir + "/memory.limit_in_bytes"))
	// This covers the groups above, which a container cannot see.
	for line := range strings.Lines(c.read(dir + "/memory.stat")) {
		if limit, found := strings.CutPrefix(line, "hierarchical_memory_limit "); found {
			c.lowerTo(limit)
		}
	}
}

func (c *Cgroup) readSecondVersion(dir string) {
	c.lowerTo(c.read(dir + "/memory.max"))
	c.lowerTo(c.read(dir + "/memory.high"))
	if c.stat == "" && c.read(dir+"/memory.current") != "" {
		c.stat = dir + "/memory.stat"
	}
}

// read gives no text for a file that is not there.
func (c *Cgroup) read(file string) string {
	text, _ := fs.ReadFile(c.root, file)
	return string(text)
}

func (c *Cgroup) lowerTo(limit string) {
	if n := size(limit); n > 0 && (c.Limit == 0 || n < c.Limit) {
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
	for line := range strings.Lines(c.read(c.stat)) {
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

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

// OfCgroup returns the lowest memory limit of the process's cgroup and those above it, or 0 if there is none.
func OfCgroup(root fs.FS) (limit int64) {
	membership, _ := fs.ReadFile(root, "proc/self/cgroup") // without it there is no limit to know of
	for line := range strings.Lines(string(membership)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), "memory") {
			continue
		}
		files := []string{"memory.max", "memory.high"}
		if fields[1] != "" {
			files = []string{"memory.limit_in_bytes"}
		}
		// A container may see only the top of this path, which is then its own group.
		for group, more := path.Clean("/"+fields[2]), true; more; group, more = path.Dir(group), group != "/" {
			for _, file := range files {
				text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", fields[1], group, file))
				if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && n > 0 && n < unlimited && (limit == 0 || n < limit) {
					limit = n
				}
			}
		}
	}
	return limit
}

package memcap

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ReleaseProgram lets go of the pages of the program's file. Starting touches most of them, and serving needs few:
// those come back from the page cache. It only saves memory, so it reports no failure.
func ReleaseProgram() {
	mappings, _ := os.ReadFile("/proc/self/smaps")
	for _, m := range cleanMappings(string(mappings)) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED)
	}
}

type mapping struct{ start, end uintptr }

// cleanMappings returns those of files that cannot be written to and never were. A loader's relocations would be lost.
func cleanMappings(smaps string) (clean []mapping) {
	var current mapping
	readOnly := false
	for line := range strings.Lines(smaps) {
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &current.start, &current.end)
			readOnly = err == nil && (fields[1] == "r--p" || fields[1] == "r-xp") && len(fields) > 5 && strings.HasPrefix(fields[5], "/")
		case fields[0] == "Anonymous:" || fields[0] == "Swap:":
			readOnly = readOnly && fields[1] == "0"
		case fields[0] == "VmFlags:" && readOnly && current.start < current.end:
			clean = append(clean, current)
		}
	}
	return clean
}

//go:build !amd64

package sys

// Prefetch does nothing here.
func Prefetch(_, _ uintptr) {}

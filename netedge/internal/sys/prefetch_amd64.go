package sys

// Prefetch asks the CPU to load memory into its cache, and does not wait. Any address is harmless.
func Prefetch(address, size uintptr)

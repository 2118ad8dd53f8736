// Package limiter decides how many requests an upstream gets at once: a fixed number, or one that it finds.
//
// The number that it finds rests on one figure, the load that the upstream has been seen to carry without delay.
// Delay is an answer's time over the usual time of its kind, so pages of 5 ms and of 2 s behave alike. Load is counted
// in seats, and a quick request takes only part of one, so a number that suits quick pages also suits dear ones.
//
// The package does no I/O, reads no clock and takes no lock.
package limiter

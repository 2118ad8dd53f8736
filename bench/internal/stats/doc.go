// Package stats summarises rounds of measurements. It never changes its input,
// and the summary of no values is NaN.
package stats

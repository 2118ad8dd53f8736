// Package shield holds the steps that decide who gets the upstream when it is short: ReadCookies, Challenge
// and Queue. It gathers the evidence, waits and writes pages; the judging is in package gate.
//
// The steps also serve with the shield off, for --challenge and --upstream-concurrency.
package shield

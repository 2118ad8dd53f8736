// Package routing finds the routes whose terms a request must meet, and the rule that acts on it. Both have the same matchers.
//
// The first route that matches wins. Upstreams disagree on what some spellings mean, though, so such
// a request is matched once for each way to read it, is held to every route that this finds, and is
// never exempt. Routes are indexed by the fixed start and end of their paths and the end of their
// hosts; only those that agree in all three are tried one by one.
package routing

// Package pipeline is what the steps of a request share: the [Request], the [ReplyWriter] that leads to
// its client, the [Transport] that leads to its upstream, and the ways to wait. It knows no step, and
// neither version of HTTP.
//
// A request runs on a coroutine of a netedge loop. Heads and pieces of bodies lie in buffers that the
// whole loop shares, so they last only until the next wait.
package pipeline

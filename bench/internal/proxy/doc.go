// Package proxy turns one set of limits into a command for each contender:
// Seawall, nginx and HAProxy.
//
// Every contender gets every limit that it has a setting for, one worker, and
// no access log. All that it writes stays in the folder that it is given.
package proxy

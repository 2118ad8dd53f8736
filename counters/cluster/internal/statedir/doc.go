// Package statedir writes files in the state folder so that a crash leaves the old or the new, and so that
// two processes take turns. Files and folders that it makes are for their owner alone.
package statedir

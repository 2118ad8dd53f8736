package policy

// AutoSeats in place of Pool.Seats finds the number from the upstream's latency.
const AutoSeats = -1

// Pool is how the requests to one upstream are managed.
type Pool struct {
	// Seats is the number of requests at the upstream at once, or AutoSeats. The rest queue.
	Seats int
	// Streams caps the long polls, streams and streamed uploads, which hold no seat. It needs Seats.
	Streams int
	// Health is a path that each server is asked for at intervals.
	Health string
}

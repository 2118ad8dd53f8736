// Package fair gives an upstream's seats to requests, and queues the rest so that a wide, slow flood
// cannot crowd out a site's real users.
//
// While a seat is free, nothing queues. The queue shares upstream time, not requests: a request is
// charged its kind's usual cost when it gets a seat, and the difference when it leaves. Time is shared
// between clients in good standing and strangers; within each among kinds of request, then tenants,
// subnets and clients. Clients in good standing that ask for no more than they used to have a lane beside that.
//
// A [Gate] holds fixed tables and one small node for each level of each queued request, so its memory
// does not grow with the number of clients. It reads no clock, and holds its lock only briefly.
package fair

package memcap

// fewestConns are allowed however short memory is, since something else must then be holding it.
const fewestConns = 256

// Valve lowers the cap on connections while memory is short, and raises it again by steps.
type Valve struct {
	// Budget is in bytes. A quarter of it is left for garbage, and for growth between two looks.
	Budget int64
	// Cap is 0 while the valve is open.
	Cap int
}

// Short reports whether so many bytes in use are too many.
func (v *Valve) Short(used int64) bool { return used > v.Budget/4*3 }

// Adjust takes the bytes in use and the open connections, and returns how many of those should go if they are stalled.
func (v *Valve) Adjust(heap, sockets int64, conns func() int) (shed int) {
	switch used, easy := heap+sockets, v.Budget/8*5; {
	case v.Short(used):
		open := conns()
		holding := func(bytes int64) int { return int(float64(open) * float64(bytes) / float64(used)) }
		v.Cap = max(holding(easy), fewestConns)
		// Even a few connections can hold much in their sockets.
		return max(open-v.Cap, holding(min(used-easy, sockets)))
	case v.Cap == 0 || used > easy:
	case conns() < v.Cap/2:
		v.Cap = 0
	default:
		v.Cap += v.Cap / 64
	}
	return 0
}

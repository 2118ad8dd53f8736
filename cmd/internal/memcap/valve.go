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

// Adjust takes the bytes in use and the open connections, and returns how many of those should go if they are stalled.
func (v *Valve) Adjust(used int64, conns func() int) (shed int) {
	switch short, easy := v.Budget/4*3, v.Budget/8*5; {
	case used > short:
		open := conns()
		fit := int(float64(open) * float64(easy) / float64(used))
		v.Cap = max(fit, fewestConns)
		return open - fit
	case v.Cap == 0 || used > easy:
	case conns() < v.Cap/2:
		v.Cap = 0
	default:
		v.Cap += v.Cap / 64
	}
	return 0
}

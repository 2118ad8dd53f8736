package netedge

import (
	"strings"
	"testing"
	"time"
)

func TestPrivateAddressesAreNotBanned(t *testing.T) {
	r := newRig(t, Options{Loops: 1}, Rules{
		ProxyProtocol: true, Trusted: set("127.0.0.1/32"), HeaderTimeout: time.Second, BanTime: time.Hour,
	})
	for address, spared := range map[string]bool{"10.0.0.1": true, "100.64.0.1": true, "169.254.0.1": true, "100.128.0.1": false} {
		header := strings.Replace("PROXY TCP4 * 192.0.2.1 50000 80\r\n", "*", address, 1)
		for range 6 {
			for range 10 {
				r.dial("127.0.0.1", header+"unfinished")
			}
			r.advance(time.Second)
		}
		if next := r.dial("127.0.0.1", header+"who\n"); spared {
			next.expect(address + "\n")
		} else {
			next.expectEnd()
		}
	}
}

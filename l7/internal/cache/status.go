package cache

import (
	"net/http"
	"time"

	"github.com/valyala/fasthttp"
)

// maxErrorLifetime bounds the harm of a stored error, which an odd request may have provoked from a sound URL.
const maxErrorLifetime = time.Minute

// isError leaves out the statuses that say what has become of a URL.
func isError(status int) bool {
	return status >= fasthttp.StatusBadRequest && status != fasthttp.StatusNotFound && status != fasthttp.StatusGone
}

// storableStatus leaves out those that are about one client, its request's fields or its connection.
func storableStatus(status int, mustUnderstand bool) bool {
	switch status {
	case fasthttp.StatusNotModified, fasthttp.StatusUnauthorized, fasthttp.StatusNotAcceptable, fasthttp.StatusProxyAuthRequired,
		fasthttp.StatusRequestTimeout, fasthttp.StatusLengthRequired, fasthttp.StatusPreconditionFailed, fasthttp.StatusRequestEntityTooLarge,
		fasthttp.StatusRequestedRangeNotSatisfiable, fasthttp.StatusExpectationFailed, fasthttp.StatusMisdirectedRequest, http.StatusTooEarly,
		fasthttp.StatusUpgradeRequired, fasthttp.StatusPreconditionRequired, fasthttp.StatusTooManyRequests,
		fasthttp.StatusRequestHeaderFieldsTooLarge, fasthttp.StatusNetworkAuthenticationRequired:
		return false
	}
	return status < 600 && (!mustUnderstand || http.StatusText(status) != "")
}

// lastsByNature finds the statuses that may be given a lifetime which they do not state (RFC 9110 §15.1).
func lastsByNature(status int) bool {
	switch status {
	case 200, 203, 204, 300, 301, 308, 404, 410:
		return true
	}
	return false
}
